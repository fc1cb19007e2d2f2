import numpy as np
from field_samples import centres, cracked
from shapes import box, renumbered

from planish.compute import kernel
from planish.domain.input import load
from planish.topology.location import INSIDE, locate, walk


@kernel
def walk_to(i, background, points, cells, weights, least):
    cells[i], weights[i], least[i] = walk(background, None, 0, None, points[i])


def found(backend, mesh, points):
    """The points that the cells and weights stand for, and the least weight before clamping."""
    count, corners = len(points), mesh.cells.shape[1]
    tables = [
        backend.empty(count, np.int32),
        *(backend.empty(n, np.float64) for n in ((count, corners), count)),
    ]
    backend.run(walk_to, count, load(backend, mesh).background, backend.borrow(points), *tables)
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


@kernel
def locate_from(cell, background, point, cells):
    cells[cell] = locate(background, cell, point[0])[0]


def test_a_point_is_found_from_the_other_side_of_a_knife_edge(backend):
    mesh = cracked(2)
    mesh.points[:, 1] = np.sinh(12 * (mesh.points[:, 1] - 0.5)) / 200
    point, cells = np.array([[0.4, -0.004]]), backend.empty(len(mesh.cells), np.int32)
    backend.run(locate_from, len(cells), load(backend, mesh).background, backend.borrow(point), cells)
    at_tip = (mesh.points[mesh.cells] == (0.5, 0)).all(axis=2).any(axis=1)
    assert (centres(mesh)[backend.fetch(cells)[at_tip], 1] < 0).all()
