"""Which vertices are corners, on lines, on faces and inside."""

from dataclasses import replace

import numpy as np
import pytest
from internals import working_mesh
from shapes import box, ell, slanted, with_halves, with_sheet, with_sides


def classifications(backend, mesh, **options):
    return backend.fetch(working_mesh(backend, mesh, **options).classification)


def off_planes(points, *planes):
    """The dimension that is left to each point by the sides of the box, and by (axis, value) planes."""
    held = np.isin(points, [0, 1])
    for axis, value in planes:
        held[:, axis] |= points[:, axis] == value
    return (~held).sum(axis=1)


@pytest.mark.parametrize("scale, offset", [(1, 0), (1e-12, 0), (1e12, 0), (1, 1e7)])
def test_a_box_at_any_slant_size_and_place(backend, dimension, scale, offset):
    mesh = box(4, dimension, 0.3)
    moved = replace(mesh, points=slanted(mesh).points * scale + offset)
    for angle in (0, 40):
        assert np.array_equal(classifications(backend, moved, feature_angle=angle), off_planes(mesh.points))


@pytest.mark.parametrize("divide", [with_halves, with_sheet])
def test_interfaces_and_listed_inner_facets_are_boundaries(backend, dimension, divide):
    mesh = divide(box(4, dimension))
    assert np.array_equal(classifications(backend, slanted(mesh)), off_planes(mesh.points, (0, 0.5)))


def test_a_change_of_tag_in_a_flat_face_is_a_ridge(backend, dimension):
    mesh = with_sides(box(4, dimension))
    mesh.facet_tags[(mesh.facet_tags == 3) & (mesh.points[mesh.facets, 0].mean(axis=1) > 0.5)] = 8
    expected = off_planes(mesh.points)
    expected[(mesh.points[:, 0] == 0.5) & (mesh.points[:, 1] == 0)] -= 1
    assert np.array_equal(classifications(backend, mesh), expected)


def test_a_reentrant_corner_and_the_end_of_a_sheet(backend, dimension):
    sheet = with_sheet(box(4, dimension), where=lambda points: (points[:, 0] == 0.5) & (points[:, 1] <= 0.5))
    for mesh in (ell(4, dimension), sheet):
        tip = (mesh.points[:, :2] == 0.5).all(axis=1)
        assert np.array_equal(classifications(backend, mesh)[tip], off_planes(mesh.points[tip]) - 2)


def test_a_listed_edge_through_a_cube(backend):
    mesh = box(4, 3)
    line = np.flatnonzero((mesh.points[:, :2] == 0.5).all(axis=1))
    mesh = replace(mesh, edges=np.column_stack([line[:-1], line[1:]]), edge_tags=[1, 1, 1, 2])
    assert classifications(backend, mesh)[line].tolist() == [0, 1, 1, 0, 0]


def test_what_is_held(backend, dimension):
    mesh = with_sides(box(4, dimension))
    free = off_planes(mesh.points)
    assert np.array_equal(
        classifications(backend, mesh, boundary="fixed"), np.where(free == dimension, free, 0)
    )
    assert np.array_equal(
        classifications(backend, mesh, frozen=[2]), np.where(mesh.points[:, 0] == 1, 0, free)
    )
    a, b, c = np.flatnonzero(free == dimension)[:3]
    free[[a, b, c]] = 0
    assert np.array_equal(
        classifications(backend, replace(mesh, corners=[a], pinned=[b], required=[c])), free
    )
