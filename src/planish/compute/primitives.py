"""Operations that exist only inside kernels. `jit.lowering` holds the code that each one becomes."""

from collections.abc import Callable
from typing import Any

from planish.compute.kernel import Table

# A tuple of numbers, such as a point or the vertices of a cell.
Row = Any

PRIMITIVES: set[Callable[..., Any]] = set()


def primitive(function: Callable[..., Any]) -> Callable[..., Any]:
    PRIMITIVES.add(function)
    return function


@primitive
def take(table: Table, rows: Row) -> Any:
    """The tuple `(table[row] for row in rows)`."""


@primitive
def entry(table: Table, row: int, column: int) -> Any:
    """`table[row][column]`, for a column that is not a constant. Integers come as int64."""


@primitive
def set_entry(table: Table, row: int, column: int, value: Any) -> None:
    """Store one number of a row."""


@primitive
def pick(values: Row, position: int) -> Any:
    """`values[position]`, for a position that is not a constant."""


@primitive
def widen(values: Row) -> Any:
    """A number or tuple as int64 or float64, so that its users are compiled for one type only."""


@primitive
def scratch(length: int, example: Any) -> Any:
    """So many uninitialised values like `example`, which last as the function does. See `returns_scratch`."""


@primitive
def add(a: Row, b: Row) -> Any:
    """The sum of two tuples of floats."""


@primitive
def sub(a: Row, b: Row) -> Any:
    """The difference of two tuples of floats."""


@primitive
def scale(a: Row, factor: float) -> Any:
    """A tuple of floats times a number."""


@primitive
def add_scaled(a: Row, b: Row, factor: float) -> Any:
    """`a + factor * b`."""


@primitive
def dot(a: Row, b: Row) -> Any:
    """The scalar product of two tuples of floats."""


@primitive
def filled(example: Row, value: float) -> Any:
    """A tuple of floats as long as `example`, each equal to `value`."""


@primitive
def contains(values: Row, value: int) -> Any:
    """`value in values`, without branches."""


@primitive
def substitute(values: Row, old: int, new: int) -> Any:
    """A tuple of integers with `new` in place of each `old`."""


@primitive
def lowest_bit(bits: int) -> Any:
    """The position of the lowest bit that is set. There must be one."""


@primitive
def bit_count(bits: int) -> Any:
    """How many bits are set."""


@primitive
def atomic_add(table: Table, row: int, value: int) -> Any:
    """Add to an integer and return what it was. There is none for floats, whose sums would not repeat."""


@primitive
def atomic_min(table: Table, row: int, value: int) -> Any:
    """Lower an integer to `value` and return what it was."""


@primitive
def atomic_max(table: Table, row: int, value: int) -> Any:
    """Raise an integer to `value` and return what it was."""


@primitive
def peek(table: Table, row: int) -> Any:
    """Read an integer that other work items are writing."""


@primitive
def prefetch(table: Table, row: int) -> None:
    """Start bringing a row into the cache. It may be any number, and the table None. A GPU does nothing."""


@primitive
def call_range(address: int, arguments: int, start: int, stop: int) -> Any:
    """Run a loaded CPU kernel on a range of items, between memory fences, and return its status."""


@primitive
def relax() -> None:
    """Tell the processor that this is a waiting loop, and order the memory accesses around it."""
