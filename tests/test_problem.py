"""Nothing that is built from the input, nor any pass, writes into it."""

import dataclasses

import numpy as np
import pytest
from internals import problem_of
from round_shapes import ball
from shapes import box, with_halves, with_sides

from planish.adaptation.schedule import IMPROVE, follow
from planish.adaptation.state import Adaptation
from planish.domain import constraints
from planish.domain.input import load
from planish.domain.options import Options
from planish.problem import pose
from planish.progress import Progress


def contents(mesh):
    fetch = mesh.device.fetch
    members = fetch(mesh.stars.members)
    stars = np.concatenate([members[first:stop] for first, stop in fetch(mesh.stars.spans)])
    return [stars, *(fetch(table).copy() for table in (mesh.points, mesh.elements[: mesh.element_count]))]


def test_the_input_and_the_constraints_outlast_a_job(backend, dimension):
    mesh = ball(3, dimension)
    mesh.points[:, 0] = np.minimum(mesh.points[:, 0], 0.8 + 0.1 * mesh.points[:, 0])
    mesh.points[:, 1] *= 0.4
    given = load(backend, mesh)
    before = contents(given)
    problem = pose(given, Options(frozen=mesh.points[:, 1] > 0.3), "isotropic", reconnecting=True)
    tables = problem.geometry.classification, *problem.constraints
    posed = [*contents(problem.input), *(backend.fetch(table).copy() for table in tables)]
    follow(IMPROVE, run := Adaptation(problem, Progress()))
    assert run.counts
    np.testing.assert_equal(contents(given), before)
    np.testing.assert_equal([*contents(problem.input), *map(backend.fetch, tables)], posed)
    with pytest.raises(dataclasses.FrozenInstanceError):
        given.points = None


def test_each_constraint_records_its_reason(backend):
    mesh = with_sides(with_halves(box(4, 2)))
    mesh.corners, mesh.pinned, mesh.required = np.array([6]), np.array([7]), np.array([8])
    found = problem_of(backend, mesh, reconnecting=True, frozen=[20], boundary="fixed").constraints
    vertices, elements = backend.fetch(found.vertices), backend.fetch(found.elements)
    assert vertices[6:9].tolist() == [constraints.TAGGED_POINT, constraints.PINNED, constraints.REQUIRED]
    assert set(vertices[mesh.points[:, 0] == 0]) == {constraints.FIXED_BOUNDARY}
    assert set(vertices[mesh.points[:, 0] >= 0.5]) == {constraints.FROZEN_PART}
    assert np.array_equal(
        elements[: len(mesh.cells)], np.where(mesh.tags == 20, constraints.FROZEN, constraints.FREE)
    )
    assert set(elements[len(mesh.cells) :]) == {constraints.FIXED_BOUNDARY, constraints.FROZEN_PART}
