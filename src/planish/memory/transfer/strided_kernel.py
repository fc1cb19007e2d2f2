"""The kernel behind strided copies and fills on a device, as PTX, which the driver compiles for its GPU.

There is one for each size of word. A thread moves one word, and finds its two places from its number.
"""

from collections.abc import Iterable

from llvmlite import binding, ir

TRIPLE, OLDEST_GPU = "nvptx64-nvidia-cuda", "sm_50"
GLOBAL = 1  # the address space of device memory

_INT, _LONG = ir.IntType(32), ir.IntType(64)


def _define(module: ir.Module, size: int, axis_count: int, threads: int) -> None:
    """Its arguments are the count of words; the source, or 0 for a fill; the target; the two halves of the
    word to fill with; and for each axis, from the innermost, its length and its two strides.
    """
    function = ir.Function(
        module, ir.FunctionType(ir.VoidType(), [_LONG] * (5 + 3 * axis_count)), f"move{size}"
    )
    function.calling_convention = "ptx_kernel"
    count, source, target, low, high, *axes = function.args
    f, word = ir.IRBuilder(function.append_basic_block()), ir.IntType(8 * size)

    def register(name: str) -> ir.Value:
        reader = module.declare_intrinsic(f"llvm.nvvm.read.ptx.sreg.{name}.x", (), ir.FunctionType(_INT, []))
        return f.zext(f.call(reader, []), _LONG)

    def at(address: ir.Value) -> ir.Value:
        return f.inttoptr(address, word.as_pointer(GLOBAL))

    rest = f.add(f.mul(register("ctaid"), _LONG(threads)), register("tid"))
    with f.if_then(f.icmp_unsigned(">=", rest, count)):
        f.ret_void()
    filling = f.icmp_unsigned("==", source, _LONG(0))
    for length, source_stride, target_stride in zip(axes[::3], axes[1::3], axes[2::3], strict=True):
        before = f.block
        with f.if_then(f.icmp_unsigned(">=", rest, length)):  # a division costs more than the copy
            quotient, dividing = f.udiv(rest, length), f.block
        outer = f.phi(_LONG)
        outer.add_incoming(_LONG(0), before)
        outer.add_incoming(quotient, dividing)
        index, rest = f.sub(rest, f.mul(outer, length)), outer
        source = f.add(source, f.mul(index, source_stride))
        target = f.add(target, f.mul(index, target_stride))
    with f.if_else(filling) as (fill, copy):
        with fill:
            wide = ir.IntType(128)
            both = f.or_(f.zext(low, wide), f.shl(f.zext(high, wide), wide(64)))
            f.store(f.trunc(both, word), at(target), align=size)
        with copy:
            f.store(f.load(at(source), align=size), at(target), align=size)
    f.ret_void()


def ptx(sizes: Iterable[int], axis_count: int, threads: int) -> bytes:
    """For blocks of so many threads."""
    module = ir.Module("planish_strided")
    module.triple = TRIPLE
    for size in sizes:
        _define(module, size, axis_count, threads)
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(TRIPLE).create_target_machine(cpu=OLDEST_GPU)
    context = binding.create_context()  # our own, since Numba may be compiling on another thread
    with binding.parse_assembly(str(module), context) as parsed:
        return machine.emit_assembly(parsed).encode()
