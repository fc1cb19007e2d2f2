"""The LLVM code of each function in `primitives`, the same for both targets."""

import platform
from collections.abc import Callable
from functools import reduce, wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import RequireLiteralValue
from numba.extending import intrinsic

from planish.compute.debug import DEBUG, FAULTS
from planish.compute.jit.bounds import LATER_FAULT, LONG, WORD, CheckedPointer, address, fault_field

_CONTRACT = ("contract",)


def typed(rule: Callable[..., Any], prefer_literal: bool = False) -> Callable[..., Any]:
    """Make an intrinsic of a code generator. `rule` maps the typing context and the types to a signature."""

    def decorate(emit: Callable[..., Any]) -> Any:
        definition = wraps(rule)(lambda *kinds: (rule(*kinds), emit))
        definition.__name__ = emit.__name__
        return intrinsic(prefer_literal=prefer_literal)(definition)

    return decorate


def wide(kind: Any) -> Any:
    if isinstance(kind, (types.Tuple, types.UniTuple)):
        return types.UniTuple(wide(kind.types[0]), len(kind))
    return types.float64 if isinstance(kind, types.Float) else types.int64


def for_cuda(context: Any) -> bool:
    return bool(context.__module__.startswith("numba.cuda"))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _floats(example: Any) -> Any:
    return types.UniTuple(types.float64, len(example))


def _load_volatile(context: Any, builder: Any, place: Any) -> Any:
    bits = place.type.pointee.width
    if not for_cuda(context):
        return builder.load_atomic(place, "monotonic", bits // 8)
    kind, registers = ir.FunctionType(ir.IntType(bits), [place.type]), {32: "=r,l", 64: "=l,l"}[bits]
    # NVVM has no atomic loads.
    return builder.asm(kind, f"ld.volatile.b{bits} $0, [$1];", registers, [place], side_effect=True)


def stop_after_fault(context: Any, builder: Any) -> None:
    """Wherever a thread hears from others, it must not wait for one that a bounds check has ended."""
    if DEBUG:
        faults = _load_volatile(context, builder, fault_field(builder, FAULTS))
        with builder.if_then(cgutils.is_not_null(builder, faults)):
            builder.ret(LATER_FAULT)


def _shared_address(context: Any, builder: Any, table: Any, row: Any) -> Any:
    if not table.type.is_pointer:
        stop_after_fault(context, builder)
    return address(builder, table, row)


@typed(lambda _, table, rows: types.UniTuple(table.dtype, len(rows))(table, wide(rows)))
def take(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    places = [address(builder, args[0], row, inbounds=True) for row in cgutils.unpack_tuple(builder, args[1])]
    return context.make_tuple(builder, signature.return_type, [builder.load(place) for place in places])


@typed(lambda _, table, row, column: wide(table.dtype[0])(table, types.int64, types.int64))
def entry(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = builder.load(address(builder, *args, inbounds=True))
    return context.cast(builder, value, signature.args[0].dtype[0], signature.return_type)


@typed(lambda _, table, row, column, value: types.void(table, types.int64, types.int64, table.dtype[0]))
def set_entry(context: Any, builder: Any, signature: Any, args: Any) -> None:
    builder.store(args[3], address(builder, *args[:3], inbounds=True))


@typed(lambda _, values, position: values.dtype(values, types.int64))
def pick(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    chosen, *others = cgutils.unpack_tuple(builder, args[0])
    for index, other in enumerate(others, 1):
        chosen = builder.select(builder.icmp_signed("==", args[1], args[1].type(index)), other, chosen)
    return chosen


@typed(lambda _, values: wide(values)(wide(values)))
def widen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return args[0]


def scratch_type(_: Any, length: Any, example: Any) -> Any:
    if not isinstance(length, types.IntegerLiteral):
        raise RequireLiteralValue("the length of a scratch table must be a constant")
    return (CheckedPointer if DEBUG else types.CPointer)(types.unliteral(example))(length, example)


def scratch_table(context: Any, builder: Any, signature: Any, args: Any, memory: Any = None) -> Any:
    """On the stack, unless `memory` is given."""
    length = signature.args[0].literal_value
    if memory is None:
        with builder.goto_entry_block():
            memory = builder.alloca(context.get_value_type(signature.return_type.dtype), size=length)
            # LLVM fills tables with aligned vector stores, and has been seen to leave the slot unaligned.
            memory.align = 16
    return cgutils.make_anonymous_struct(builder, [memory, LONG(length), LONG(0)]) if DEBUG else memory


scratch = typed(scratch_type, prefer_literal=True)(scratch_table)


def _elementwise(rule: Callable[..., Any], formula: Callable[..., Any]) -> Any:
    """An intrinsic that applies a formula to each position of the tuples among its arguments."""

    def elementwise(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        length = len(signature.return_type)
        columns = [
            cgutils.unpack_tuple(builder, arg) if isinstance(kind, types.BaseTuple) else [arg] * length
            for kind, arg in zip(signature.args, args, strict=True)
        ]
        terms = [formula(builder, *operands) for operands in zip(*columns, strict=True)]
        return context.make_tuple(builder, signature.return_type, terms)

    return typed(rule)(elementwise)


def _multiply(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b, flags=_CONTRACT)


def _multiply_add(builder: Any, a: Any, b: Any, factor: Any) -> Any:
    return builder.fadd(a, _multiply(builder, b, factor), flags=_CONTRACT)


def _two_vectors(_: Any, a: Any, b: Any) -> Any:
    return _floats(a)(_floats(a), _floats(a))


add = _elementwise(_two_vectors, lambda ll, x, y: ll.fadd(x, y, flags=_CONTRACT))
sub = _elementwise(_two_vectors, lambda ll, x, y: ll.fsub(x, y, flags=_CONTRACT))
scale = _elementwise(lambda _, a, factor: _floats(a)(_floats(a), types.float64), _multiply)
add_scaled = _elementwise(lambda _, a, b, c: _floats(a)(_floats(a), _floats(a), types.float64), _multiply_add)
filled = _elementwise(lambda _, example, value: _floats(example)(example, types.float64), lambda ll, x, y: y)
substitute = _elementwise(
    lambda _, values, old, new: wide(values)(wide(values), types.int64, types.int64),
    lambda ll, x, old, new: ll.select(ll.icmp_signed("==", x, old), new, x),
)


@typed(lambda _, a, b: types.float64(_floats(a), _floats(a)))
def dot(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    first, *rest = zip(*(cgutils.unpack_tuple(builder, arg) for arg in args), strict=True)
    return reduce(lambda total, pair: _multiply_add(builder, total, *pair), rest, builder.fmul(*first))


@typed(lambda _, values, value: types.boolean(values, values[0]))
def contains(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    members = cgutils.unpack_tuple(builder, args[0])
    return reduce(builder.or_, [builder.icmp_signed("==", member, args[1]) for member in members])


@typed(lambda _, bits: types.int64(types.int64))
def lowest_bit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.cttz(args[0], cgutils.true_bit)  # the bits are never zero


@typed(lambda _, bits: types.int64(types.int64))
def bit_count(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.ctpop(args[0])


def _atomic(operation: str) -> Any:
    @intrinsic
    def update(_: Any, table: Any, row: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            place = _shared_address(context, builder, *args[:2])
            old = builder.atomic_rmw(operation, place, args[2], "monotonic")
            return context.cast(builder, old, table.dtype, types.int64)

        if table.dtype not in (types.int32, types.int64):
            return None
        return types.int64(table, types.int64, table.dtype), emit

    return update


atomic_add, atomic_min, atomic_max = map(_atomic, ("add", "min", "max"))


@typed(lambda _, table, row: types.int64(table, types.int64))
def peek(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = _load_volatile(context, builder, _shared_address(context, builder, *args))
    return context.cast(builder, value, signature.args[0].dtype, types.int64)


@typed(lambda _, table, row: types.void(table, types.int64))
def prefetch(context: Any, builder: Any, signature: Any, args: Any) -> None:
    if signature.args[0] != types.none and not for_cuda(context):
        first = args[0] if args[0].type.is_pointer else builder.extract_value(args[0], 0)
        place = builder.bitcast(builder.gep(first, [args[1]]), cgutils.voidptr_t)
        for_reading, into_every_cache, as_data = WORD(0), WORD(3), WORD(1)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), place, for_reading, into_every_cache, as_data)


@typed(lambda _, code, arguments, start, stop: types.int64(*[types.int64] * 4))
def call_range(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    entry_point = ir.FunctionType(WORD, [LONG.as_pointer()] * 2 + [LONG] * 3)
    unread = cgutils.alloca_once(builder, LONG)
    function = builder.inttoptr(args[0], entry_point.as_pointer())
    status = builder.call(function, [unread, unread, *args[1:]])
    builder.fence("seq_cst")
    return builder.sext(status, LONG)


@typed(lambda _: types.void())
def relax(context: Any, builder: Any, signature: Any, args: Any) -> None:
    if platform.machine().lower() in ("x86_64", "amd64"):
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    builder.fence("acq_rel")
