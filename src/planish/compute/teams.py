"""Several GPU threads on one work item. On the CPU, and in a plain kernel, a team has one member.

In a `team_kernel` all members run the same code on the same values, but for the loops over their
`own_part`. What such a loop finds must be combined, as by `team_sum`, before anything branches on it, and
every member must reach that call. All may store one value in one place; to change what others may still be
reading, `team_wait` first.
"""

from typing import Any

from planish.compute.kernel import device_function
from planish.compute.primitives import primitive

LARGEST_TEAM = 32  # a warp
TABLES_PER_BLOCK = 8  # of each `team_scratch`, and so the most teams in a block of a kernel that has one


@primitive
def team_size() -> Any:
    """How many members there are: a power of two."""


@primitive
def team_rank() -> Any:
    """This member's number, from 0."""


@primitive
def team_wait() -> None:
    """Let all members get here, and see each other's stores."""


@primitive
def team_sum(values: Any) -> Any:
    """The sum over the members of a number or a tuple of numbers, widened. All get the same bits."""


@primitive
def team_min(values: Any) -> Any:
    """The least over the members. See `team_sum`, but a zero's sign may differ between them."""


@primitive
def team_max(values: Any) -> Any:
    """The greatest over the members. See `team_min`."""


@primitive
def team_or(bits: Any) -> Any:
    """The bits that any member has set. See `team_sum`."""


@primitive
def team_scan(number: int) -> Any:
    """The sum of an integer over the members before this one, and over all."""


@primitive
def team_scratch(length: int, example: Any) -> Any:
    """Like `scratch`, but one table for the whole team. Only for a `team_kernel`."""


@device_function
def own_part(numbers: range) -> range:
    """This member's share of consecutive numbers."""
    return range(numbers.start + team_rank(), numbers.stop, team_size())


@device_function
def own_run(numbers: range) -> range:
    """Like `own_part`, but in one piece, which follows those of the earlier members."""
    length = (numbers.stop - numbers.start + team_size() - 1) // team_size()
    first = min(numbers.start + team_rank() * length, numbers.stop)
    return range(first, min(first + length, numbers.stop))


@device_function
def own_bits(bits: int) -> int:
    """This member's share of the bits that are set."""
    if team_size() == 1:
        return bits
    own, turn = 0, 0
    while bits:
        own |= bits & -bits if turn & (team_size() - 1) == team_rank() else 0
        bits, turn = bits & (bits - 1), turn + 1
    return own


@device_function
def leads() -> bool:
    """True for one member, once all have got here."""
    team_wait()
    return team_rank() == 0


@device_function
def team_choice(cost: float, choice: int) -> tuple[float, int]:
    """The least cost among the members, and the least choice among those that have it."""
    least = team_min(cost)
    return least, team_min(choice if cost == least else 2**62)
