import numpy as np

from planish.io.abaqus.tractions import Face
from planish.mesh.blocks import Block


def test_curved_facets_count_with_their_true_size():
    angles = np.array([0, 1, 1.2, 0.5, 1.1])
    arcs = Block("line3", np.array([[0, 1, 3], [1, 2, 4]]), None, {})
    face = Face.of(np.column_stack([np.cos(angles), np.sin(angles)]), arcs)
    np.testing.assert_allclose(face.shares[3] / face.shares[4], 5, rtol=1e-3)


def test_equal_forces_on_crowded_nodes_are_no_traction():
    edges = Block("line", np.column_stack([np.arange(8), 1 + np.arange(8)]), None, {})
    for power, spreads in ((1.2, True), (5, False)):
        face = Face.of(np.column_stack([np.arange(9) ** power, np.zeros(9)]), edges)
        assert (face.traction(np.ones(9)) is not None) == spreads
