"""Score cells that are new or have changed, and put their vertices on the work lists that they call for."""

from typing import Any, NamedTuple

import numpy as np

from planish.adaptation.cavity.elements import SHAPES
from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, pick, sub
from planish.domain.attributes import VERTICES, Attribute
from planish.domain.scoring import NOT_A_CELL
from planish.domain.working import Tables, WorkingMesh, cell_shape, squared_at
from planish.memory import Array
from planish.smoothing.visit import MOVE
from planish.topology.elements import is_cell


class WorkLists(NamedTuple):
    """For each vertex, a byte that says whether it is to be asked for each operation."""

    split: Table
    collapse: Table
    swap: Table
    smooth: Table
    checked: Table  # not a list; see `propose_swap`


WORK_LISTS = [Attribute(f"to {name}", VERTICES, np.uint8, 0) for name in WorkLists._fields[:-1]]
TO_SPLIT, TO_COLLAPSE, TO_SWAP, TO_SMOOTH = WORK_LISTS
CHECKED = Attribute("checked", VERTICES, np.int32, 0)


class Thresholds(NamedTuple):
    long: float
    short: float
    poor: float  # a shape


@device_function
def _note_lengths(mesh: Tables, row: Row, thresholds: Thresholds, lists: WorkLists) -> None:
    """An edge's length lies between the geometric mean and the root mean square of those at its ends."""
    for i in range(1, len(row) if thresholds.short > 0.0 else 0):
        for j in range(i):
            a, b = pick(row, i), pick(row, j)
            edge = sub(mesh.points[a], mesh.points[b])
            first, second = squared_at(mesh, a, edge), squared_at(mesh, b, edge)
            if first + second > 2.0 * thresholds.long * thresholds.long:
                lists.split[a] = lists.split[b] = 1
            if first * second < (thresholds.short * thresholds.short) * (thresholds.short * thresholds.short):
                lists.collapse[a] = lists.collapse[b] = 1


@kernel
def _assess(i: int, first: int, mesh: Tables, shapes: Table, thresholds: Thresholds, notes: Any) -> None:
    """With `first` -1, of the cells whose vertices have moved; else of the elements from `first` on."""
    element, (lists, moved) = i + max(first, 0), notes
    row = mesh.stars.elements[element]
    if not is_cell(row):
        shapes[element] = NOT_A_CELL
        return
    change = MOVE
    if first < 0:
        change = max(moved[row[0]], moved[row[1]], moved[row[2]], moved[row[-1]])
    if change:
        shapes[element] = shape = cell_shape(mesh.points, mesh.metric, row)
        _note_lengths(mesh, row, thresholds, lists)
    if change >= MOVE:
        for vertex in row:
            lists.smooth[vertex] = 1
            if first >= 0 or shape < thresholds.poor:
                lists.swap[vertex] = 1
            if first < 0 and shape < thresholds.poor:
                lists.checked[vertex] = 0


def _lists(work: WorkingMesh) -> WorkLists:
    return WorkLists(work[TO_SPLIT], work[TO_COLLAPSE], work[TO_SWAP], work[TO_SMOOTH], work[CHECKED])


def assess(work: WorkingMesh, thresholds: Thresholds, first: int = -1, moved: Array | None = None) -> None:
    """Take note of the elements from `first` on, or else of the cells whose vertices have `moved`."""
    lists = _lists(work)
    tables = work.tables, work[SHAPES], thresholds, (lists, lists.smooth if moved is None else moved)
    work.device.run(_assess, work.element_count - max(first, 0), first, *tables)


@kernel
def _clear(vertex: int, lists: WorkLists) -> None:
    lists.split[vertex] = lists.collapse[vertex] = lists.swap[vertex] = lists.smooth[vertex] = 0


@kernel
def _list_corners(i: int, cells: Table, elements: Table, lists: WorkLists) -> None:
    for vertex in elements[cells[i]]:
        lists.split[vertex] = lists.collapse[vertex] = lists.swap[vertex] = lists.smooth[vertex] = 1
        lists.checked[vertex] = 0


def focus(work: WorkingMesh, cells: Array) -> None:
    """Put the vertices of these cells on every list, and no others on any."""
    work.device.run(_clear, work.vertex_count, _lists(work))
    work.device.run(_list_corners, len(cells), cells, work.elements, _lists(work))
