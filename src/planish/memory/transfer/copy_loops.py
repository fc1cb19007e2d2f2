"""The copy loops of the worker pool: a few short functions that never take the GIL.

They are built with llvmlite, which loads and compiles them in a tenth of the time that Numba takes to
start. All threads share a control block of 64-bit fields. A job is the bytes from 0 to `size` of a run of
rows, cut into tasks of `step` bytes.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import binding, ir

JOB = ("target", "target_pitch", "source", "source_pitch", "width", "size", "step", "streaming", "tasks")
COUNTERS = ("unclaimed", "unfinished", "awake", "to_wake", "semaphore")
FIELD_BYTES = 128  # each field has its own pair of cache lines
SPIN_COUNT = 300  # idle spins, of a microsecond or two, before a worker sleeps; waking takes 50 µs or more
PAUSES = 32  # in one spin
LINE = 64  # bytes

_PAUSE = "llvm.x86.sse2.pause"
_WORD, _INT = ir.IntType(64), ir.IntType(32)
_LINE = ir.VectorType(_WORD, LINE // 8)


class _Function(ir.IRBuilder):
    """Builds a function of 64-bit words. Where it uses the control block, that is its first argument."""

    def __init__(self, module: ir.Module, name: str, arguments: int, libc: Any) -> None:
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [_WORD] * arguments), name)
        super().__init__(function.append_basic_block())
        self.libc = libc

    def address(self, name: str) -> ir.Value:
        return self.add(self.function.args[0], _WORD((JOB + COUNTERS).index(name) * FIELD_BYTES))

    def field(self, name: str) -> ir.Value:
        return self.inttoptr(self.address(name), _WORD.as_pointer())

    def read(self, name: str) -> ir.Value:
        return self.load_atomic(self.field(name), "acquire", 8)

    def write(self, name: str, value: ir.Value) -> None:
        self.store_atomic(value, self.field(name), "release", 8)

    def change(self, name: str, operation: str, value: ir.Value) -> ir.Value:
        """Update a counter atomically. Gives its old value."""
        return self.atomic_rmw(operation, self.field(name), value, "seq_cst")

    def c(self, name: str, *arguments: ir.Value) -> ir.Value:
        signature = ir.FunctionType(_INT, [_WORD] * len(arguments))
        address = ctypes.cast(getattr(self.libc, name), ctypes.c_void_p).value
        return self.call(self.inttoptr(_WORD(address), signature.as_pointer()), arguments)

    def spin(self) -> None:
        """Spin once, leaving the core to its other hardware thread and to other programs."""
        if binding.get_process_triple().startswith("x86_64"):
            for _ in range(PAUSES):
                self.call(self.module.get_global(_PAUSE), [])
        self.c("sched_yield")

    def positive(self, value: ir.Value) -> ir.Value:
        return self.icmp_signed(">", value, _WORD(0))

    def least(self, first: ir.Value, second: ir.Value) -> ir.Value:
        return self.select(self.icmp_signed("<", first, second), first, second)

    @contextmanager
    def while_(self, condition: Any) -> Iterator[None]:
        test, body, after = (self.append_basic_block() for _ in range(3))
        self.branch(test)
        self.position_at_end(test)
        self.cbranch(condition(), body, after)
        self.position_at_end(body)
        yield
        self.branch(test)
        self.position_at_end(after)


def _move(f: _Function) -> None:
    """move(target, source, count, streaming): memcpy, or with non-temporal stores, which bypass the caches.

    Those need not read the target first, and leave no dirty lines for the link to fetch from a core.
    """
    target, source, count, streaming = f.function.args
    cursor = f.alloca(_WORD)
    head = f.least(f.and_(f.neg(target), _WORD(LINE - 1)), count)
    head = f.select(f.positive(streaming), head, count)
    f.c("memcpy", target, source, head)
    f.store(head, cursor)
    with f.while_(lambda: f.icmp_signed("<=", f.add(f.load(cursor), _WORD(LINE)), count)):
        done = f.load(cursor)
        line = f.load(f.inttoptr(f.add(source, done), _LINE.as_pointer()), align=1)
        store = f.store(line, f.inttoptr(f.add(target, done), _LINE.as_pointer()), align=LINE)
        store.set_metadata("nontemporal", f.module.add_metadata([_INT(1)]))
        f.store(f.add(done, _WORD(LINE)), cursor)
    done = f.load(cursor)
    f.c("memcpy", f.add(target, done), f.add(source, done), f.sub(count, done))
    f.ret_void()


def _work(f: _Function, move: ir.Function) -> None:
    """work(control): copy tasks until none is left."""
    cursor = f.alloca(_WORD)
    with f.while_(lambda: f.positive(f.read("unclaimed"))):
        left = f.change("unclaimed", "sub", _WORD(1))
        # The job is read only with a task claimed. It cannot end, or be replaced, before that is done.
        with f.if_then(f.positive(left)):
            target, target_pitch, source, source_pitch, width, size, step, streaming, tasks = map(f.read, JOB)
            start = f.mul(f.sub(tasks, left), step)
            stop = f.least(f.add(start, step), size)
            f.store(start, cursor)
            with f.while_(lambda: f.icmp_signed("<", f.load(cursor), stop)):
                place = f.load(cursor)
                row, column = f.udiv(place, width), f.urem(place, width)
                count = f.least(f.sub(width, column), f.sub(stop, place))
                ends = (target, target_pitch), (source, source_pitch)
                to, of = (f.add(f.add(base, column), f.mul(row, pitch)) for base, pitch in ends)
                f.call(move, [to, of, count, streaming])
                f.store(f.add(place, count), cursor)
            f.fence("seq_cst")
            f.change("unfinished", "sub", _WORD(1))
    f.ret_void()


def _worker_loop(f: _Function, work: ir.Function) -> None:
    """worker_loop(control): sleep, wake the others, and take tasks until none has come for a while."""
    count = f.alloca(_WORD)
    with f.while_(lambda: ir.IntType(1)(1)):
        with f.while_(lambda: f.icmp_signed("!=", f.c("sem_wait", f.address("semaphore")), _INT(0))):
            pass  # a signal came instead
        f.store(f.change("to_wake", "xchg", _WORD(0)), count)
        with f.while_(lambda: f.positive(f.load(count))):
            f.c("sem_post", f.address("semaphore"))
            f.store(f.sub(f.load(count), _WORD(1)), count)
        f.store(_WORD(SPIN_COUNT), count)
        with f.while_(lambda: f.positive(f.load(count))):
            with f.if_then(f.positive(f.read("unclaimed"))):
                f.call(work, f.function.args)
                f.store(_WORD(SPIN_COUNT), count)
            f.spin()
            f.store(f.sub(f.load(count), _WORD(1)), count)
        f.change("awake", "sub", _WORD(1))
    f.ret_void()


def _submit(f: _Function, work: ir.Function) -> None:
    """submit(control, workers, *job): post a job, join in, and return when it is done.

    It wakes one sleeper, who wakes the rest, and it never waits for a worker who has no task.
    """
    control, workers, *job = f.function.args
    for name, value in zip(JOB, job, strict=True):
        f.write(name, value)
    f.write("unfinished", job[-1])
    f.write("unclaimed", job[-1])
    missing = f.sub(workers, f.read("awake"))
    with f.if_then(f.positive(missing)):
        f.change("awake", "add", missing)
        f.change("to_wake", "add", f.sub(missing, _WORD(1)))
        f.c("sem_post", f.address("semaphore"))
    f.call(work, [control])
    with f.while_(lambda: f.positive(f.read("unfinished"))):
        f.spin()
    f.ret_void()


def build() -> tuple[int, Any, Any]:
    """A new control block, with `worker_loop` and `submit` on it. Never freed, as workers outlive Python."""
    libc = ctypes.CDLL(None)
    module = ir.Module("planish_copy_loops")
    ir.Function(module, ir.FunctionType(ir.VoidType(), []), _PAUSE)  # declared everywhere, called on x86
    work = _Function(module, "work", 1, libc)
    move = _Function(module, "move", 4, libc)
    _move(move)
    _work(work, move.function)
    _worker_loop(_Function(module, "worker_loop", 1, libc), work.function)
    _submit(_Function(module, "submit", 2 + len(JOB), libc), work.function)

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    context = binding.create_context()  # our own, since Numba may be compiling on another thread
    processor = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), jit=True
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module), context), processor)
    engine.finalize_object()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((engine, context)))

    word = ctypes.c_int64
    control = ctypes.CFUNCTYPE(word, word, word)(("calloc", libc))(len(JOB + COUNTERS), FIELD_BYTES)
    libc.sem_init(word(control + (JOB + COUNTERS).index("semaphore") * FIELD_BYTES), 0, 0)
    worker_loop = ctypes.CFUNCTYPE(None, word)(engine.get_function_address("worker_loop"))
    submit = ctypes.CFUNCTYPE(None, *[word] * (2 + len(JOB)))(engine.get_function_address("submit"))
    return control, partial(worker_loop, control), partial(submit, control)
