"""Bounds checks: a pointer that knows its length, and the record of a launch's first fault.

A work item ends at its fault, by returning a status as Numba's exceptions do.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model

from planish.compute.debug import FAULTS, INDEX, ITEM, LENGTH, TABLE

WORD, LONG = ir.IntType(32), ir.IntType(64)
FIRST_FAULT, LATER_FAULT = WORD(1 << 30), WORD(1 << 29)  # statuses, beyond those of Numba's exceptions


class CheckedPointer(types.CPointer):
    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"checked {self.name}"


@register_model(CheckedPointer)
class _AsCheckedTable(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        fields = [("table", types.CPointer(kind.dtype)), ("length", types.int64), ("number", types.int64)]
        super().__init__(manager, kind, fields)


def _record(module: Any) -> Any:
    """A global variable for the fault record's address, as no argument reaches a scratch table."""
    if "planish_fault" not in module.globals:
        variable = ir.GlobalVariable(module, LONG.as_pointer(), "planish_fault")
        variable.linkage, variable.initializer = "linkonce_odr", LONG.as_pointer()(None)
    return module.globals["planish_fault"]


def fault_field(builder: Any, field: int) -> Any:
    return builder.gep(builder.load(_record(builder.module)), [LONG(field)])


def _check(builder: Any, index: Any, length: Any, number: Any) -> None:
    with builder.if_then(builder.icmp_unsigned(">=", index, length), likely=False):
        earlier = builder.atomic_rmw("add", fault_field(builder, FAULTS), LONG(1), "monotonic")
        with builder.if_then(cgutils.is_null(builder, earlier)):
            for field, value in ((INDEX, index), (LENGTH, length), (TABLE, number)):
                builder.store(value, fault_field(builder, field))
            builder.ret(FIRST_FAULT)
        builder.ret(LATER_FAULT)


def address(builder: Any, table: Any, row: Any, *column: Any, inbounds: bool = False) -> Any:
    """Of a row or of one number in it, after checking the indices if the table is a `CheckedPointer`."""
    if not table.type.is_pointer:
        table, length, number = cgutils.unpack_tuple(builder, table, 3)
        _check(builder, row, length, number)
        if column:
            _check(builder, column[0], LONG(table.type.pointee.count), builder.not_(number))
    return builder.gep(table, [row, *column], inbounds=inbounds)


@lower_builtin(operator.getitem, CheckedPointer, types.Integer)
def _get(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(address(builder, *args))


@lower_builtin(operator.setitem, CheckedPointer, types.Integer, types.Any)
def _set(context: Any, builder: Any, signature: Any, args: Any) -> None:
    builder.store(args[2], address(builder, *args[:2]))


@lower_builtin("static_getitem", CheckedPointer, types.IntegerLiteral)
def _get_example(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Kernels write `table[0]` for the type of a row, so an empty table of rows gives zeros for it."""
    if args[1] != 0 or not isinstance(signature.return_type, types.BaseTuple):
        raise NotImplementedError  # Numba then takes `_get`
    table, length, _ = cgutils.unpack_tuple(builder, args[0], 3)
    zeros = cgutils.alloca_once_value(builder, table.type.pointee(None))
    return builder.load(builder.select(cgutils.is_null(builder, length), zeros, table))


def guarded(body: Any) -> Any:
    """`body` as a function of an item and a `CheckedLaunch`, which records the item of the first fault."""

    def run(item: int, launch: Any) -> None:
        body(item, *launch.arguments)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(builder.extract_value(args[1], 0), _record(builder.module))
        callee = context.compile_subroutine(builder, run, signature, caching=False)
        status, _ = context.call_internal_no_propagate(builder, callee.fndesc, signature, args)
        with builder.if_then(builder.icmp_signed("==", status.code, FIRST_FAULT)):
            builder.store(args[0], fault_field(builder, ITEM))
        no_fault = builder.icmp_signed("<", status.code, LATER_FAULT)
        with builder.if_then(builder.and_(status.is_error, no_fault)):
            builder.ret(status.code)

    return intrinsic(lambda _, item, launch: (types.void(types.int64, launch), emit))
