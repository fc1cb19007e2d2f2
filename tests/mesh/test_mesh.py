import numpy as np
import pytest
from format_samples import box, mixed

from planish import Mesh, PlanishError

POINTS, CELLS = [[0, 0], [1, 0], [0, 1]], [[0, 1, 2]]


class Foreign:
    """An array of another library, whose values cannot be looked at from here."""

    def __init__(self, shape, dtype):
        self.shape, self.dtype = shape, dtype


def test_lists_become_arrays_and_none_means_no_fields():
    mesh = Mesh(POINTS, CELLS, point_data=None, cell_data={"f": [2.0]}, facets=[], pinned=[1])
    assert mesh.points.dtype == np.float64 and mesh.point_data == {}
    assert mesh.cell_data["f"].shape == (1,) and mesh.facets.shape == (0, 2) and mesh.pinned.dtype.kind == "i"


def test_arrays_are_neither_copied_nor_read():
    points, cells = np.zeros((3, 2), np.float32), np.array(CELLS, np.uint16)
    mesh = Mesh(points, cells)
    assert mesh.points is points and mesh.cells is cells
    mesh = Mesh(Foreign((9, 3), "torch.float32"), Foreign((4, 4), "torch.int64"), tags=Foreign((4,), "int32"))
    assert repr(mesh) == "<Mesh: 9 points in 3D, 4 tetrahedra>"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": [0.0, 1.0]}, r"points must have shape \(n, 2\)"),
        ({"points": [[0, 0], [1]]}, "rows differ in length"),
        ({"points": np.zeros((3, 2), complex)}, "floating-point"),
        ({"cells": [[0, 1]]}, r"cells must have shape \(m, 3\)"),
        ({"cells": [[0.0, 1.0, 2.0]]}, "cells must hold integers"),
        ({"cells": [[0, 1, 2, 2]]}, "are tetrahedra"),
        ({"tags": [1, 2]}, r"tags must have shape \(1,\) to match cells"),
        ({"facets": [[0, 1, 2]]}, r"facets must have shape \(k, 2\)"),
        ({"facet_tags": [1]}, "to match facets"),
        ({"mid_nodes": [[0, 1]]}, r"mid_nodes must have shape \(1, 3\)"),
        ({"point_data": {"p": [1.0]}}, r"point_data\['p'\] must have one row for each of the 3 points"),
        ({"cell_data": {"p": 1.0}}, "one row for each"),
    ],
)
def test_wrong_shapes_and_types_are_named(change, message):
    with pytest.raises(PlanishError, match=message):
        Mesh(**{"points": POINTS, "cells": CELLS, **change})


def test_names_lead_to_tags_and_vertices():
    mesh = box(2)
    assert mesh.names == {"inlet": [(1, 11)], "outlet": [(1, 12)]}
    assert mesh.points[mesh.vertices_of("outlet")].tolist() == [[1, 0], [1, 0.5], [1, 1]]
    with pytest.raises(PlanishError, match="'inlet', 'outlet'"):
        mesh.vertices_of("wall")


def test_repr_counts_the_parts():
    assert repr(mixed()) == "<Mesh: 6 points in 2D, 2 triangles, 1 quad>"
