"""The shape of every cell, and the refusal of a mesh that is still tangled."""

import math

import numpy as np

from planish.compute import Table, kernel, reduce
from planish.compute.rows import select_between
from planish.domain.input import Triangulation
from planish.domain.working import WorkingMesh, cell_shape
from planish.errors import TangleError
from planish.io.ids import cell_name
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.numerics.simplex import FLAT, mean_ratio
from planish.topology.elements import is_cell

NOT_A_CELL = 2.0  # above every shape, so that facets and removed elements are never the worst
NAMED_CELLS = 8


@kernel
def score(i: int, points: Table, metric: Table, elements: Table, shapes: Table) -> None:
    row = elements[i]
    shapes[i] = cell_shape(points, metric, row) if is_cell(row) else NOT_A_CELL


def shapes_of(work: Triangulation, metric: Array | None) -> Array:
    """One for each element."""
    shapes = work.device.empty(work.element_count, np.float64)
    work.device.run(score, work.element_count, work.points, metric, work.elements, shapes)
    return shapes


def worst_shape(work: Triangulation, metric: Array | None) -> float:
    return float(reduce(work.device, shapes_of(work, metric), "min"))


def cells_below(work: Triangulation, shapes: Array, bar: float) -> Array:
    """The numbers of the cells whose shape is at most `bar`."""
    return select_between(work.device, shapes, -math.inf, bar)


def centre_of(work: Triangulation, cell: int) -> tuple[float, ...]:
    fetch = work.device.fetch
    row = fetch(work.elements[cell : cell + 1])[0]
    corners = [fetch(work.points[vertex : vertex + 1])[0] for vertex in row]
    return tuple(np.mean(corners, axis=0).tolist())


def name_cells(work: Triangulation, mesh: Mesh, cells: np.ndarray, numbers: list[int]) -> str:
    """The first few of some cells, each with its place. `numbers` are theirs in `mesh`."""
    places = [", ".join(f"{x:.6g}" for x in centre_of(work, int(cell))) for cell in cells[:NAMED_CELLS]]
    named = "; ".join(
        f"{cell_name(mesh, cell)} at ({place})" for cell, place in zip(numbers, places, strict=False)
    )
    return named + f" and {len(cells) - NAMED_CELLS} more" * (len(cells) > NAMED_CELLS)


def refuse_tangle(work: WorkingMesh, mesh: Mesh, advice: str, origins: Array | None = None) -> None:
    """Raise if any cell is flat or inverted. `origins` gives the caller's number of each element."""
    cells = work.device.fetch(cells_below(work, shapes_of(work, None), FLAT))
    if not len(cells):
        return
    numbers = (cells if origins is None else work.device.fetch(origins)[cells]).tolist()
    count = "1 cell is" if len(cells) == 1 else f"{len(cells)} cells are"
    raise TangleError(
        f"{count} flat or inverted: {name_cells(work, mesh, cells, numbers)}. {advice}", numbers
    )


@kernel
def rate(cell: int, shapes: Table, dimension: int, signed: int) -> None:
    """Turn shapes into mean ratios."""
    shapes[cell] = mean_ratio(shapes[cell] if signed else abs(shapes[cell]), dimension)
