"""The LLVM code of each function in `primitives`, the same for both targets."""

import platform
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import RequireLiteralValue
from numba.extending import intrinsic

from planish.compute.debug import DEBUG, FAULTS
from planish.compute.jit.bounds import LATER_FAULT, LONG, WORD, CheckedPointer, address, fault_field

_CONTRACT = ("contract",)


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


@intrinsic
def take(_: Any, table: Any, rows: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = [
            address(builder, args[0], row, inbounds=True) for row in cgutils.unpack_tuple(builder, args[1])
        ]
        return context.make_tuple(builder, signature.return_type, [builder.load(place) for place in places])

    return types.UniTuple(table.dtype, len(rows))(table, wide(rows)), emit


@intrinsic
def entry(_: Any, table: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(address(builder, *args, inbounds=True))
        return context.cast(builder, value, table.dtype[0], signature.return_type)

    return wide(table.dtype[0])(table, types.int64, types.int64), emit


@intrinsic
def set_entry(_: Any, table: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], address(builder, *args[:3], inbounds=True))

    return types.void(table, types.int64, types.int64, table.dtype[0]), emit


@intrinsic
def pick(_: Any, values: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen, *others = cgutils.unpack_tuple(builder, args[0])
        for index, other in enumerate(others, 1):
            chosen = builder.select(builder.icmp_signed("==", args[1], args[1].type(index)), other, chosen)
        return chosen

    return values.dtype(values, types.int64), emit


@intrinsic
def widen(_: Any, values: Any) -> Any:
    return wide(values)(wide(values)), lambda context, builder, signature, args: args[0]


def scratch_type(length: Any, example: Any) -> Any:
    if not isinstance(length, types.IntegerLiteral):
        raise RequireLiteralValue("the length of a scratch table must be a constant")
    return (CheckedPointer if DEBUG else types.CPointer)(types.unliteral(example))(length, example)


def scratch_table(builder: Any, signature: Any, pointer: Any) -> Any:
    length = LONG(signature.args[0].literal_value)
    return cgutils.make_anonymous_struct(builder, [pointer, length, LONG(0)]) if DEBUG else pointer


def private_table(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    with builder.goto_entry_block():
        item = context.get_value_type(signature.return_type.dtype)
        pointer = builder.alloca(item, size=signature.args[0].literal_value)
    return scratch_table(builder, signature, pointer)


@intrinsic(prefer_literal=True)
def scratch(_: Any, length: Any, example: Any) -> Any:
    return scratch_type(length, example), private_table


def _elementwise(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Code that applies a formula to each position of the tuples among the arguments."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        length = len(signature.return_type)
        columns = [
            cgutils.unpack_tuple(builder, arg) if isinstance(kind, types.BaseTuple) else [arg] * length
            for kind, arg in zip(signature.args, args, strict=True)
        ]
        terms = [formula(builder, *operands) for operands in zip(*columns, strict=True)]
        return context.make_tuple(builder, signature.return_type, terms)

    return emit


def _multiply_add(builder: Any, a: Any, b: Any, factor: Any) -> Any:
    return builder.fadd(a, builder.fmul(b, factor, flags=_CONTRACT), flags=_CONTRACT)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _floats(a)(_floats(a), _floats(a)), _elementwise(lambda ll, x, y: ll.fadd(x, y, flags=_CONTRACT))


@intrinsic
def sub(_: Any, a: Any, b: Any) -> Any:
    return _floats(a)(_floats(a), _floats(a)), _elementwise(lambda ll, x, y: ll.fsub(x, y, flags=_CONTRACT))


@intrinsic
def scale(_: Any, a: Any, factor: Any) -> Any:
    return _floats(a)(_floats(a), types.float64), _elementwise(
        lambda ll, x, y: ll.fmul(x, y, flags=_CONTRACT)
    )


@intrinsic
def add_scaled(_: Any, a: Any, b: Any, factor: Any) -> Any:
    return _floats(a)(_floats(a), _floats(a), types.float64), _elementwise(_multiply_add)


@intrinsic
def filled(_: Any, example: Any, value: Any) -> Any:
    return _floats(example)(example, types.float64), _elementwise(lambda ll, x, y: y)


@intrinsic
def substitute(_: Any, values: Any, old: Any, new: Any) -> Any:
    emit = _elementwise(lambda ll, x, before, after: ll.select(ll.icmp_signed("==", x, before), after, x))
    return wide(values)(wide(values), types.int64, types.int64), emit


@intrinsic
def dot(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, *rest = zip(*(cgutils.unpack_tuple(builder, arg) for arg in args), strict=True)
        return reduce(lambda total, pair: _multiply_add(builder, total, *pair), rest, builder.fmul(*first))

    return types.float64(_floats(a), _floats(a)), emit


@intrinsic
def contains(_: Any, values: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        members = cgutils.unpack_tuple(builder, args[0])
        return reduce(builder.or_, [builder.icmp_signed("==", member, args[1]) for member in members])

    return types.boolean(values, values[0]), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    never_zero = ir.IntType(1)(1)
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], never_zero)


@intrinsic
def bit_count(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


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


atomic_add = _atomic("add")
atomic_min = _atomic("min")
atomic_max = _atomic("max")


@intrinsic
def peek(_: Any, table: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = _load_volatile(context, builder, _shared_address(context, builder, *args))
        return context.cast(builder, value, table.dtype, types.int64)

    return types.int64(table, types.int64), emit


@intrinsic
def prefetch(_: Any, table: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if table != types.none and not for_cuda(context):
            first = builder.extract_value(args[0], 0) if isinstance(table, CheckedPointer) else args[0]
            place = builder.bitcast(builder.gep(first, [args[1]]), cgutils.voidptr_t)
            for_reading, into_every_cache, as_data = WORD(0), WORD(3), WORD(1)
            call(builder, "llvm.prefetch.p0", ir.VoidType(), place, for_reading, into_every_cache, as_data)

    return types.void(table, types.int64), emit


@intrinsic
def call_range(_: Any, code: Any, arguments: Any, start: Any, stop: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        entry_point = ir.FunctionType(WORD, [LONG.as_pointer()] * 2 + [LONG] * 3)
        unread = cgutils.alloca_once(builder, LONG)
        function = builder.inttoptr(args[0], entry_point.as_pointer())
        status = builder.call(function, [unread, unread, *args[1:]])
        builder.fence("seq_cst")
        return builder.sext(status, LONG)

    return types.int64(*[types.int64] * 4), emit


@intrinsic
def relax(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if platform.machine().lower() in ("x86_64", "amd64"):
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())
        builder.fence("acq_rel")

    return types.void(), emit
