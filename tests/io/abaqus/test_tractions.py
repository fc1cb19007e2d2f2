import numpy as np

from planish.io.abaqus.tractions import Face
from planish.mesh.blocks import Block


def test_curved_facets_count_with_their_true_size():
    angles = np.array([0, 1, 1.2, 0.5, 1.1])
    arcs = Block("line3", np.array([[0, 1, 3], [1, 2, 4]]), None, {})
    face = Face.of(np.column_stack([np.cos(angles), np.sin(angles)]), arcs)
    np.testing.assert_allclose(face.shares[3] / face.shares[4], 5, rtol=1e-3)


def test_equal_forces_on_crowded_nodes_are_no_traction():
    edges = Block("line", np.column_stack([np.arange(4), 1 + np.arange(4)]), None, {})
    for places, spreads in (([0, 1, 2, 3, 5], True), ([0, 1, 2, 3, 50], False)):
        face = Face.of(np.column_stack([places, np.zeros(5)]), edges)
        assert (face.traction(np.ones(5)) is not None) == spreads
