"""The LLVM code of the primitives in `teams`. A team is a row of a CUDA block, within one warp."""

from collections.abc import Callable
from itertools import count
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from planish.compute.jit import lowering
from planish.compute.jit.bounds import LONG, WORD
from planish.compute.jit.lowering import call, for_cuda, stop_after_fault, typed, wide
from planish.compute.teams import TABLES_PER_BLOCK

_XOR_MODE = 3  # the mode of a shuffle that pairs lanes by an exclusive or
_SHARED_MEMORY = 3  # an address space
_VALUE_AND_FLAG = ir.LiteralStructType([WORD, cgutils.bool_t])  # what a shuffle returns
_table_numbers = count()


def _register(builder: Any, name: str) -> Any:
    return call(builder, f"llvm.nvvm.read.ptx.sreg.{name}", WORD)


def _member_mask(builder: Any) -> Any:
    """The team's bits within its warp."""
    size = _register(builder, "ntid.x")
    first = builder.and_(_register(builder, "laneid"), builder.neg(size))
    return builder.shl(builder.lshr(WORD(-1), builder.sub(WORD(32), size)), first)


def _shuffle_xor(builder: Any, value: Any, distance: Any) -> Any:
    """The 64-bit `value` of the member whose rank differs in the bit `distance`."""
    bits, theirs = builder.bitcast(value, LONG), LONG(0)
    for shift in (LONG(0), LONG(32)):
        half = builder.trunc(builder.lshr(bits, shift), WORD)
        arguments = _member_mask(builder), WORD(_XOR_MODE), half, distance, WORD(31)
        pair = call(builder, "llvm.nvvm.shfl.sync.i32", _VALUE_AND_FLAG, *arguments)
        theirs = builder.or_(theirs, builder.shl(builder.zext(builder.extract_value(pair, 0), LONG), shift))
    return builder.bitcast(theirs, value.type)


def _butterfly(context: Any, builder: Any, values: list[Any], step: Callable[..., list[Any]]) -> list[Any]:
    """Apply `step` for the distances 1, 2, 4 and so on below the team's size."""
    before = builder.block
    head, body, end = (builder.append_basic_block(name) for name in ("team", "team.round", "team.end"))
    builder.branch(head)
    builder.position_at_end(head)
    distance, *state = nodes = [builder.phi(value.type) for value in (WORD(1), *values)]
    builder.cbranch(builder.icmp_unsigned("<", distance, _register(builder, "ntid.x")), body, end)
    builder.position_at_end(body)
    following = [builder.shl(distance, WORD(1)), *step(state, distance)]
    for node, first, later in zip(nodes, (WORD(1), *values), following, strict=True):
        node.add_incoming(first, before)
        node.add_incoming(later, builder.block)
    builder.branch(head)
    builder.position_at_end(end)
    stop_after_fault(context, builder)
    return state


def _all_reduce(combine: Callable[[Any, Any, Any], Any]) -> Any:
    @typed(lambda _, values: wide(values)(wide(values)))
    def over_team(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def step(own: list[Any], distance: Any) -> list[Any]:
            return [combine(builder, value, _shuffle_xor(builder, value, distance)) for value in own]

        if not for_cuda(context):
            return args[0]
        if not isinstance(signature.return_type, types.BaseTuple):
            return _butterfly(context, builder, [args[0]], step)[0]
        combined = _butterfly(context, builder, cgutils.unpack_tuple(builder, args[0]), step)
        return context.make_tuple(builder, signature.return_type, combined)

    return over_team


def _extremum(comparison: str) -> Callable[[Any, Any, Any], Any]:
    def choose(builder: Any, a: Any, b: Any) -> Any:
        if a.type == LONG:
            return builder.select(builder.icmp_signed(comparison, a, b), a, b)
        # NaN wins on either side, or members would disagree and part ways.
        wins = builder.or_(builder.fcmp_ordered(comparison, a, b), builder.fcmp_unordered("uno", a, a))
        return builder.select(wins, a, b)

    return choose


team_sum = _all_reduce(lambda builder, a, b: builder.add(a, b) if a.type == LONG else builder.fadd(a, b))
team_min, team_max = _all_reduce(_extremum("<")), _all_reduce(_extremum(">"))
team_or = _all_reduce(lambda builder, a, b: builder.or_(a, b))


@typed(lambda _, number: types.UniTuple(types.int64, 2)(types.int64))
def team_scan(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    def step(sums: list[Any], distance: Any) -> list[Any]:
        theirs = _shuffle_xor(builder, sums[1], distance)
        earlier = builder.icmp_unsigned("!=", builder.and_(_register(builder, "tid.x"), distance), WORD(0))
        return [builder.add(sums[0], builder.select(earlier, theirs, LONG(0))), builder.add(sums[1], theirs)]

    alone = [LONG(0), args[0]]
    sums = _butterfly(context, builder, alone, step) if for_cuda(context) else alone
    return context.make_tuple(builder, signature.return_type, sums)


@typed(lambda _: types.int64())
def team_size(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    if not for_cuda(context):
        return LONG(1)
    # Spelt as a power of two, so that the compiler can drop the check that a step is not zero.
    power = builder.cttz(_register(builder, "ntid.x"), ir.IntType(1)(1))
    return builder.shl(LONG(1), builder.zext(power, LONG))


@typed(lambda _: types.int64())
def team_rank(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.zext(_register(builder, "tid.x"), LONG) if for_cuda(context) else LONG(0)


@typed(lambda _: types.void())
def team_wait(context: Any, builder: Any, signature: Any, args: Any) -> None:
    if for_cuda(context):
        call(builder, "llvm.nvvm.bar.warp.sync", ir.VoidType(), _member_mask(builder))
        stop_after_fault(context, builder)


@typed(lowering.scratch_type, prefer_literal=True)
def team_scratch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    if not for_cuda(context):
        return lowering.scratch_table(context, builder, signature, args)
    item = context.get_value_type(signature.return_type.dtype)
    # One entry more puts the same entry of each team's table into another bank.
    kind = ir.ArrayType(ir.ArrayType(item, signature.args[0].literal_value + 1), TABLES_PER_BLOCK)
    name = f"team_table_{next(_table_numbers)}"
    tables = cgutils.add_global_variable(builder.module, kind, name, _SHARED_MEMORY)
    tables.initializer, tables.align = ir.Constant(kind, ir.Undefined), 8
    generic = builder.addrspacecast(tables, kind.as_pointer())
    own = builder.gep(generic, [WORD(0), _register(builder, "tid.y"), WORD(0)], inbounds=True)
    return lowering.scratch_table(context, builder, signature, args, own)
