import numpy as np
import pytest
from internals import working_mesh
from invariants import walls_of
from shapes import assorted, box, fan, renumbered

from planish.topology.elements import ABSENT
from planish.topology.facing import find_facing
from planish.topology.stars import Topology


def check_stars(backend, stars, rows):
    """Each vertex lists exactly the corners at which it stands, in rising order."""
    spans, members = backend.fetch(stars.spans), backend.fetch(stars.members)
    elements, corners = np.nonzero((rows >= 0) & (rows[:, :1] >= 0))
    order = np.argsort(rows[elements, corners], kind="stable")
    assert np.array_equal(np.diff(spans).ravel(), np.bincount(rows[elements, corners], minlength=len(spans)))
    listed = np.concatenate([members[first:stop] for first, stop in spans])
    assert np.array_equal(listed, (4 * elements + corners)[order])


@pytest.mark.parametrize("make", [assorted, lambda dimension: renumbered(fan(4000, dimension))])
def test_stars_and_walls_of_a_loaded_mesh(backend, dimension, make):
    mesh = make(dimension)
    work = working_mesh(backend, mesh)
    rows = backend.fetch(work.elements)[: work.element_count]
    check_stars(backend, work.stars, rows)
    walls = np.sort(rows[(rows >= 0).sum(axis=1) == dimension, :dimension], axis=1)
    assert sorted(walls.tolist()) == walls_of(mesh).tolist()


@pytest.mark.parametrize("slack", [0.0, 2.0])
def test_stars_follow_elements_that_come_and_go(backend, slack):
    mesh, random = box(6, 2), np.random.default_rng(0)
    rows, table = mesh.cells.copy(), backend.empty((len(mesh.cells) + 70, 3), np.int32)
    topology = Topology(backend, table, len(mesh.points), slack)
    backend.copy(rows, table[: len(rows)])
    topology.enter(len(rows))
    for _ in range(12):
        gone = random.choice(np.flatnonzero(rows[:, 0] != ABSENT), 5, replace=False)
        rows = np.vstack([rows, np.roll(rows[gone], 1, axis=1)])
        rows[gone, 0] = ABSENT
        backend.copy(rows, table[: len(rows)])
        topology.enter(5)
        check_stars(backend, topology.stars, rows)
    extension = topology.extension()
    backend.copy(mesh.cells[:10], table[len(rows) :])
    extension.enter(10)
    check_stars(backend, extension.stars, np.vstack([rows, mesh.cells[:10]]))
    check_stars(backend, topology.stars, rows)


@pytest.mark.parametrize("make", [assorted, lambda dimension: renumbered(fan(300, dimension))])
def test_facing_members_have_the_same_facet(backend, dimension, make):
    work = working_mesh(backend, mesh := make(dimension))
    cells, on_facet = backend.fetch(work.elements)[: len(mesh.cells)], {}
    for cell, corner in np.ndindex(cells.shape):
        on_facet.setdefault(frozenset(np.delete(cells[cell], corner)), []).append(4 * cell + corner)
    expected = np.full(4 * len(cells), ABSENT)
    for members in on_facet.values():
        expected[members] = members[::-1] if len(members) == 2 else ABSENT
    assert np.array_equal(
        backend.fetch(find_facing(backend, work.stars, work.vertex_count, len(cells))), expected
    )
