import numpy as np
import pytest
from invariants import walls_of
from shapes import assorted, box, fan, renumbered

from planish.domain.input import Loaded
from planish.topology.elements import ABSENT
from planish.topology.stars import StarPool


def check_stars(backend, pool, rows):
    """Each vertex lists exactly the corners at which it stands, in rising order."""
    spans, members = backend.fetch(pool.spans), backend.fetch(pool.members)
    elements, corners = np.nonzero((rows >= 0) & (rows[:, :1] >= 0))
    order = np.argsort(rows[elements, corners], kind="stable")
    assert np.array_equal(np.diff(spans).ravel(), np.bincount(rows[elements, corners], minlength=len(spans)))
    listed = np.concatenate([members[first:stop] for first, stop in spans])
    assert np.array_equal(listed, (4 * elements + corners)[order])


@pytest.mark.parametrize("make", [assorted, lambda dimension: renumbered(fan(4000, dimension))])
def test_stars_and_walls_of_a_loaded_mesh(backend, dimension, make):
    mesh = make(dimension)
    work = Loaded(backend, mesh).work
    rows = backend.fetch(work.elements)[: work.element_count]
    check_stars(backend, work.pool, rows)
    walls = np.sort(rows[(rows >= 0).sum(axis=1) == dimension, :dimension], axis=1)
    assert sorted(walls.tolist()) == walls_of(mesh).tolist()


@pytest.mark.parametrize("slack", [0.0, 2.0])
def test_stars_follow_elements_that_come_and_go(backend, slack):
    mesh, random = box(6, 2), np.random.default_rng(0)
    rows, pool = mesh.cells.copy(), StarPool(backend, len(mesh.points), slack)
    pool.enter(backend.borrow(rows), 0, len(rows), len(mesh.points))
    for _ in range(12):
        gone = random.choice(np.flatnonzero(rows[:, 0] != ABSENT), 5, replace=False)
        rows = np.vstack([rows, np.roll(rows[gone], 1, axis=1)])
        rows[gone, 0] = ABSENT
        touched = pool.enter(backend.borrow(rows), len(rows) - 5, len(rows), len(mesh.points))
        assert np.array_equal(backend.fetch(touched), np.unique(rows[-5:]))
        check_stars(backend, pool, rows)
    pool.forget_from(backend.borrow(rows), 80)
    check_stars(backend, pool, rows[:80])
