import itertools

import numpy as np
import pytest
from internals import working_mesh
from shapes import assorted, box, fan

from planish.compute import choose_device
from planish.topology.colouring import colour_all
from planish.topology.stars import Topology


@pytest.mark.parametrize("make", [assorted, lambda dimension: fan(4000, dimension)])
def test_free_vertices_of_one_cell_differ(backend, dimension, make):
    mesh = make(dimension)
    work = working_mesh(backend, mesh)
    colours, groups = colour_all(work.topology, work.periodic, work.classification)
    colours = backend.fetch(colours)
    assert np.array_equal(colours >= 0, backend.fetch(work.classification) > 0) and len(groups) < 16
    for first, second in itertools.combinations(colours[mesh.cells].T, 2):
        assert ((first != second) | (first < 0)).all()
    for colour, group in enumerate(groups):
        assert np.array_equal(backend.fetch(group), np.flatnonzero(colours == colour))


def test_more_colours_than_a_word_has_bits(backend):
    count = 130
    rows = np.array([(a, b, -1) for a, b in itertools.combinations(range(count), 2)], np.int32)
    topology = Topology(backend, backend.borrow(rows), count, 0.0)
    topology.enter(len(rows))
    colours, _ = colour_all(topology, None, backend.full(count, 2, np.uint8))
    assert sorted(backend.fetch(colours)) == list(range(count))


def test_colours_are_the_same_on_every_device(backend):
    mesh = box(24, 3)
    first, second = (
        work.device.fetch(colour_all(work.topology, work.periodic, work.classification)[0])
        for work in (working_mesh(backend, mesh), working_mesh(choose_device("cpu", 1), mesh))
    )
    assert np.array_equal(first, second)
