import itertools

import numpy as np
import pytest
from shapes import assorted, box, fan

from planish.compute import choose_device
from planish.domain.input import Loaded
from planish.domain.working import WorkMesh
from planish.topology.colouring import colour_all
from planish.topology.stars import StarPool


@pytest.mark.parametrize("make", [assorted, lambda dimension: fan(4000, dimension)])
def test_free_vertices_of_one_cell_differ(backend, dimension, make):
    mesh = make(dimension)
    work = Loaded(backend, mesh).work
    colours, groups = colour_all(work)
    colours = backend.fetch(colours)
    assert np.array_equal(colours >= 0, backend.fetch(work.freedom) > 0) and len(groups) < 16
    for first, second in itertools.combinations(colours[mesh.cells].T, 2):
        assert ((first != second) | (first < 0)).all()
    for colour, group in enumerate(groups):
        assert np.array_equal(backend.fetch(group), np.flatnonzero(colours == colour))


def test_more_colours_than_a_word_has_bits(backend):
    count = 130
    rows = np.array([(a, b, -1) for a, b in itertools.combinations(range(count), 2)], np.int32)
    points, freedom = backend.zeros((count, 2), np.float64), backend.full(count, 2, np.uint8)
    work = WorkMesh(backend, points, backend.borrow(rows), StarPool(backend, count, 0.0), freedom, count, 0)
    work.enter(len(rows))
    assert sorted(backend.fetch(colour_all(work)[0])) == list(range(count))


def test_colours_are_the_same_on_every_device(backend):
    mesh = box(24, 3)
    first, second = (
        device.fetch(colour_all(Loaded(device, mesh).work)[0])
        for device in (backend, choose_device("cpu", 1))
    )
    assert np.array_equal(first, second)
