import numpy as np
from shapes import box, renumbered

from planish.compute import kernel
from planish.domain.input import load
from planish.topology.location import INSIDE, walk


@kernel
def locate(i, background, points, cells, weights, least):
    cells[i], weights[i], least[i] = walk(background, None, 0, None, points[i])


def found(backend, mesh, points):
    """The points that the cells and weights stand for, and the least weight before clamping."""
    count, corners = len(points), mesh.cells.shape[1]
    tables = [
        backend.empty(count, np.int32),
        *(backend.empty(n, np.float64) for n in ((count, corners), count)),
    ]
    backend.run(locate, count, load(backend, mesh).background, backend.borrow(points), *tables)
    cells, weights, least = map(backend.fetch, tables)
    assert weights.min() >= 0 and np.allclose(weights.sum(axis=1), 1)
    return np.einsum("nk,nkd->nd", weights, mesh.points[mesh.cells[cells]]), least


def test_a_walk_crosses_a_poor_mesh_to_any_point_or_vertex(backend, dimension):
    mesh = renumbered(box(10, dimension, 0.6))
    points = np.vstack([np.random.default_rng(0).random((2000, dimension)), mesh.points])
    reached, least = found(backend, mesh, points)
    assert least.min() >= INSIDE and np.allclose(reached, points, rtol=0, atol=1e-11)


def test_a_point_just_outside_gets_a_place_nearby(backend, dimension):
    points = np.random.default_rng(0).random((200, dimension))
    points[:, 0] = 1 + 1e-6
    reached, least = found(backend, box(6, dimension, 0.3), points)
    assert least.max() < INSIDE and np.allclose(reached, points, rtol=0, atol=1e-4)
