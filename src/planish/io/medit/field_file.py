"""A .sol or .solb file that is named as a mesh's solution."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from planish.io import render
from planish.io.medit import solution
from planish.io.source import Solution
from planish.mesh.blocks import SIMPLICES
from planish.mesh.mesh import Mesh


def _numbered(prefix: str, fields: dict[str, np.ndarray], first: int) -> dict[str, np.ndarray]:
    return {f"{prefix}{number}": rows for number, rows in enumerate(fields.values(), first)}


def load(path: Path, data: bytes, mesh: Mesh) -> Solution:
    """The file has no names, so its fields are numbered on from those of the files before it."""
    found, before = (
        solution.load(data, mesh),
        [each for each in mesh.source.solutions if each.module == __name__],
    )
    kind = SIMPLICES[mesh.cells.shape[1] - 1][mesh.mid_nodes is not None]
    point_data = _numbered("sol", found.point_data, sum(len(each.point_data) for each in before))
    cell_data = _numbered(
        "cell_sol", found.cell_data, sum(len(each.cell_data.get(kind, ())) for each in before)
    )
    return Solution(point_data, {kind: cell_data} if cell_data else {})


def save(path: Path, mesh: Mesh, names: Sequence[str], came: Solution | None) -> render.Chunks:
    return solution.standalone(path, {name: mesh.point_data[name] for name in names}, mesh)
