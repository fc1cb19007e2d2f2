import invariants
import numpy as np
import pytest
import shapes

import planish


def test_vertices_stay_exactly_on_walls_along_the_axes(device):
    mesh = shapes.shaken(shapes.box(6, 3), 0.06)
    on_walls = np.isin(mesh.points, [0, 1])
    assert np.array_equal(planish.smooth(mesh, device=device).points[on_walls], mesh.points[on_walls])


@pytest.mark.parametrize("stroke", [0.2, 0.3])
def test_a_wall_that_its_moving_end_has_overtaken_slides_out_of_the_way(device, dimension, stroke):
    mesh = shapes.box(8, dimension)
    piston = mesh.points[:, 0] == 0
    mesh.points[piston, 0] = stroke
    out = planish.smooth(mesh, frozen=piston, device=device)
    assert invariants.signed_sizes(out.points, out.cells).min() > 0
    assert np.isclose(invariants.signed_sizes(out.points, out.cells).sum(), 1 - stroke)
