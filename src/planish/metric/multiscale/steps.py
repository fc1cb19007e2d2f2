"""How much a field changes from one row of cells to the next."""

import math

import numpy as np

from planish.compute import Table, kernel
from planish.domain.input import InputMesh
from planish.memory import Array
from planish.topology.elements import is_cell
from planish.topology.stars import Stars, element_at, row_at, star


@kernel
def _find_steps(
    i: int, stars: Stars, vertices: Table, values: Table, width: int, on_cells: int, steps: Table
) -> None:
    """The most that a column changes from one row of cells to the next. A star has two such rows."""
    steps[i] = 0.0
    for column in range(width):
        low, high = math.inf, -math.inf
        for place in star(stars, vertices[i]):
            row = row_at(stars, place)
            for corner in row:
                if is_cell(row):
                    value = values[(element_at(stars, place) if on_cells else corner) * width + column]
                    low, high = min(low, value), max(high, value)
        steps[i] = max(steps[i], (high - low) * (1.0 if on_cells else 0.5))


def steps_at(mesh: InputMesh, vertices: Array, columns: Array, on_cells: bool) -> np.ndarray:
    steps, width = mesh.device.empty(len(vertices), np.float64), columns.size // len(columns)
    values = columns.reshape((columns.size,))
    mesh.device.run(_find_steps, len(steps), mesh.stars, vertices, values, width, int(on_cells), steps)
    return mesh.device.fetch(steps)
