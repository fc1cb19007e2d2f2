from dataclasses import replace

import numpy as np
from round_shapes import skin_of, torus
from shapes import box, centres, rotation, without

from planish import Mesh, quality
from planish.mesh.mesh import Block


def together(first, second, shift):
    points = np.vstack([first.points, second.points + shift])
    return Mesh(points, np.vstack([first.cells, second.cells + len(first.points)]))


def test_a_hole_has_open_edges_and_a_fin_a_non_manifold_one(device):
    ring = torus(6)
    assert quality(ring, device=device).soundness == (0, 0, 0)
    assert quality(replace(ring, cells=ring.cells[1:]), device=device).open_edges == 3
    points, fin = np.vstack([ring.points, [9, 0, 0]]), [*ring.cells[0, :2], len(ring.points)]
    measured = quality(Mesh(points, np.vstack([ring.cells, fin])), device=device)
    assert (measured.open_edges, measured.non_manifold_edges, measured.crossings) == (2, 1, 0)


def test_a_quad_closes_the_edges_that_it_shares():
    cube = skin_of(box(1, 3))
    bottom = Block("quad", np.flatnonzero(cube.points[:, 2] == 0)[None, [0, 1, 3, 2]], None, {})
    cup = replace(cube, cells=cube.cells[centres(cube)[:, 2] > 0])
    assert (quality(cup).open_edges, quality(replace(cup, blocks=(bottom,))).open_edges) == (4, 0)


def test_a_volume_that_is_pinched_has_non_manifold_edges(device):
    cube = box(2, 3)
    x, y, _ = (centres(cube) > 0.5).T
    assert quality(without(cube, x == y), device=device).soundness == (0, 2, 0)


def test_bodies_that_overlap_cross(device, dimension):
    body, shift = box(2, dimension), np.array([0.83, 0.21, 0.37])[:dimension]
    assert quality(together(body, body, shift), device=device).crossings >= 4
    assert quality(together(body, body, 2 * shift), device=device).crossings == 0


def test_bodies_that_touch_in_32_bits_do_not_cross():
    pair = together(skin_of(box(3, 3)), skin_of(box(4, 3)), [1, 0.123, 0.217])
    assert quality(replace(pair, points=(pair.points @ rotation(3)).astype(np.float32))).crossings == 0
