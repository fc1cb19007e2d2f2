import numpy as np
from shapes import box, on_boundary

from planish.domain.input import load
from planish.motion.laplace import relax


def test_a_linear_field_is_found_in_twenty_steps_though_the_mesh_has_many_vertices_across(backend):
    mesh = box(256, 2)
    expected, inner = mesh.points @ [[1.0, 0.3], [-0.5, 0.2]], ~on_boundary(mesh)
    loaded, start = load(backend, mesh), backend.borrow(np.where(inner[:, None], 0.0, expected))
    classification = backend.borrow(2 * inner.astype(np.uint8))
    found = relax(loaded, loaded.points, classification, loaded.points, start, effort=20 / 257)
    assert np.abs(backend.fetch(found) - expected).max() < 0.02
