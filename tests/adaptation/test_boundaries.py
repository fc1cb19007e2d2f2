"""Tags, materials and what is frozen survive reconnection."""

from dataclasses import replace

import numpy as np
import pytest
from invariants import check, measures
from scores import qualities
from shapes import assorted, box, ell, hollow, shaken, slanted, with_halves, with_sheet, with_sides

import planish
from planish.mesh.mesh import Group


def geometry(mesh, rows):
    """Elements by their coordinates, whatever their numbers."""
    return sorted(sorted(map(tuple, corners)) for corners in mesh.points[rows].tolist())


@pytest.mark.parametrize("size", [0.09, 0.7])
def test_a_tagged_inner_line_or_sheet_in_one_material(device, dimension, size):
    mesh = shaken(with_sheet(box(8, dimension)), 0.04)
    check(mesh, result := planish.adapt(mesh, size, device=device))
    assert measures(result.points, result.facets).sum() == pytest.approx(1, rel=1e-13)
    sides = result.points[result.cells, 0] - 0.5
    assert (sides.min(axis=1) * sides.max(axis=1) > -1e-14).all()


def test_every_boundary_edge_is_still_tagged_after_coarsening_ten_times(device):
    mesh = with_sides(box(50, 2, 0.3))
    check(mesh, result := planish.adapt(mesh, 0.2, device=device))
    expected = with_sides(result)
    for tag in (1, 2, 3, 4):
        own, found = (part.facets[part.facet_tags == tag] for part in (result, expected))
        assert geometry(result, own) == geometry(result, found) and len(own) <= 7


@pytest.mark.parametrize("size", [0.12, 5.0])
@pytest.mark.parametrize("make", [ell, hollow])
def test_reentrant_corners_and_holes(device, dimension, make, size):
    mesh = slanted(with_sides(make(8, dimension)))
    check(mesh, planish.adapt(mesh, size, device=device))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [0.13, 5.0])
def test_materials_scattered_cell_by_cell(device, dimension, size, seed):
    mesh = box(8 if dimension == 2 else 3, dimension)
    mesh.tags = np.random.default_rng(seed).choice([-1, 0, 2**40], len(mesh.cells), p=[0.7, 0.2, 0.1])
    check(mesh, planish.adapt(mesh, size, feature_angle=0, device=device))


@pytest.mark.parametrize("size", [0.08, 0.6])  # for which edges of 1/8 are too long, and too short
def test_tagged_edges_and_points_inside_a_cube(device, size):
    mesh = shaken(box(8, 3), 0.04)
    line = np.flatnonzero((mesh.points[:, :2] == 0.5).all(axis=1))[:7]
    edges = {"edges": np.column_stack([line[:-1], line[1:]]), "edge_tags": np.repeat([4, 5], 3)}
    mesh = replace(mesh, **edges, corners=[100], corner_tags=[6], pinned=[200])
    check(mesh, result := planish.adapt(mesh, size, device=device))
    assert len(result.edges) != 6 and result.corner_tags.tolist() == [6]


@pytest.mark.parametrize("size", [0.1, 0.5])
def test_a_frozen_face_keeps_its_bits_and_the_map_finds_them(device, dimension, size):
    mesh = slanted(with_sides(box(5, dimension, 0.3)))
    check(mesh, result := planish.adapt(mesh, size, frozen=3, device=device))
    face = mesh.facets[mesh.facet_tags == 3]
    assert np.array_equal(result.points[result.summary.old_to_new[face]], mesh.points[face])
    assert geometry(result, result.facets[result.facet_tags == 3]) == geometry(mesh, face)
    assert (result.facet_tags == 4).sum() != len(face) and result.tags is None


@pytest.mark.parametrize("how", ["tag", "name", "cells", "vertices"])
def test_a_frozen_material_keeps_its_cells(device, dimension, how):
    mesh = replace(assorted(dimension), groups=[Group("steel", dimension, 20)])
    kept = mesh.tags == 20
    vertices = np.isin(np.arange(len(mesh.points)), mesh.cells[kept])
    frozen = {"tag": [20], "name": "steel", "cells": kept, "vertices": vertices}[how]
    adapted = planish.adapt(mesh, 0.04 if dimension == 2 else 0.2, frozen=frozen, device=device)
    for result in (adapted, planish.improve(mesh, frozen=frozen, device=device)):
        check(mesh, result)
        assert geometry(result, result.cells[result.tags == 20]) == geometry(mesh, mesh.cells[kept])
        assert qualities(result)[result.tags == 10].mean() > qualities(mesh)[~kept].mean()


@pytest.mark.parametrize("size", [0.08, 0.5])
def test_a_fixed_boundary_keeps_every_facet(device, dimension, size):
    mesh = assorted(dimension)
    check(mesh, result := planish.adapt(mesh, size, boundary="fixed", device=device))
    assert geometry(result, result.facets) == geometry(mesh, mesh.facets)
    assert len(result.cells) != len(mesh.cells)


def test_labels_and_the_data_of_facets_follow_their_parts(device, dimension):
    mesh = with_sides(box(4, dimension))
    mesh = replace(mesh, cell_data={"zone": with_halves(mesh).tags}, labels="zone")
    mesh.facet_data["heat"] = 1.5 * mesh.facet_tags
    check(mesh, result := planish.adapt(mesh, 0.15, device=device), materials="zone")
    assert np.array_equal(result.facet_data["heat"], 1.5 * result.facet_tags)
