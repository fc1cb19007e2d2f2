"""Score a cell that is new or has changed, and put its vertices on the work lists that it gives cause for."""

from typing import NamedTuple

from planish.adaptation.cavity.elements import Ledger
from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, pick, sub
from planish.domain.scoring import NOT_A_CELL
from planish.domain.working import Tables, cell_shape, squared_at
from planish.smoothing.visit import MOVE
from planish.topology.elements import is_cell


class Agenda(NamedTuple):
    """For each vertex, a byte that says whether it is to be asked for each operation."""

    split: Table
    collapse: Table
    swap: Table
    smooth: Table


class Causes(NamedTuple):
    long: float
    short: float
    poor: float  # a shape


@device_function
def _note_lengths(mesh: Tables, row: Row, causes: Causes, agenda: Agenda) -> None:
    """An edge's length lies between the geometric mean and the root mean square of those at its ends."""
    for i in range(1, len(row) if causes.short > 0.0 else 0):
        for j in range(i):
            a, b = pick(row, i), pick(row, j)
            edge = sub(mesh.points[a], mesh.points[b])
            first, second = squared_at(mesh, a, edge), squared_at(mesh, b, edge)
            if first + second > 2.0 * causes.long * causes.long:
                agenda.split[a] = agenda.split[b] = 1
            if first * second < (causes.short * causes.short) * (causes.short * causes.short):
                agenda.collapse[a] = agenda.collapse[b] = 1


@kernel
def assess(
    i: int,
    first: int,
    mesh: Tables,
    ledger: Ledger,
    causes: Causes,
    agenda: Agenda,
    moved: Table,
    checked: Table,
) -> None:
    """With `first` -1, of the cells whose vertices have moved; else of the elements from `first` on."""
    element = i + max(first, 0)
    row = mesh.stars.elements[element]
    if not is_cell(row):
        ledger.shapes[element] = NOT_A_CELL
        return
    change = MOVE
    if first < 0:
        change = max(moved[row[0]], moved[row[1]], moved[row[2]], moved[row[-1]])
    if change:
        ledger.shapes[element] = shape = cell_shape(mesh.points, mesh.metric, row)
        _note_lengths(mesh, row, causes, agenda)
    if change >= MOVE:
        for vertex in row:
            agenda.smooth[vertex] = 1
            if first >= 0 or shape < causes.poor:
                agenda.swap[vertex] = 1
            if first < 0 and shape < causes.poor:
                checked[vertex] = 0
