"""What every verb accepts as a mesh, and what it refuses."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from invariants import check, check_identical
from shapes import assorted, box, with_halves, with_sides

import planish
from planish import Mesh, PlanishError


@pytest.fixture(params=["smooth", "improve", "adapt"])
def verb(request, device):
    def call(mesh, **options):
        sizes = {"size": 0.15} if request.param == "adapt" else {}
        return getattr(planish, request.param)(mesh, device=device, **sizes, **options)

    return call


def changed(mesh, name, place, value):
    array = getattr(mesh, name).astype(np.result_type(value, getattr(mesh, name), np.int64))
    array[place] = value
    return replace(mesh, **{name: array})


SQUARE = with_sides(with_halves(box(4, 2)))


@pytest.mark.parametrize(
    "mesh, cause",
    [
        (changed(SQUARE, "points", (7, 1), np.nan), "vertex 7 is at .*nan"),
        (changed(SQUARE, "points", (8, 0), -np.inf), "vertex 8 is at .*inf"),
        (changed(SQUARE, "points", (9, 0), 1e200), "vertex 9 is at"),
        (changed(SQUARE, "points", slice(None), 1.0), "no extent"),
        (changed(SQUARE, "cells", (5, 2), 25), "cell 5"),
        (changed(SQUARE, "cells", (6, 0), -1), "cell 6"),
        (changed(SQUARE, "cells", (6, 0), 2**32 + 24), "cell 6"),
        (changed(SQUARE, "cells", (3, slice(2)), 0), "cell 3"),
        (changed(SQUARE, "facets", (2, 1), 99), "facet 2"),
        (replace(SQUARE, corners=[25]), "corners: there is no vertex 25"),
        (replace(SQUARE, required=[-1]), "required: there is no vertex -1"),
        (Mesh(SQUARE.points, np.vstack([SQUARE.cells, SQUARE.cells[10]])), "listed twice"),
        (Mesh(SQUARE.points, SQUARE.cells[:0]), "no triangles"),
        (Mesh(SQUARE.points[:0], SQUARE.cells), "no triangles"),
        ("square.msh", "expected a planish.Mesh, not str"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_mesh_is_refused(verb, mesh, cause):
    with pytest.raises(PlanishError, match=cause):
        verb(mesh)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"boundary": "free"}, "boundary must be"),
        ({"materials": "zone"}, "no cell field 'zone'"),
        ({"materials": "heat"}, "one integer for each cell"),
        ({"materials": SQUARE.tags}, "name of a cell field"),
        ({"frozen": 77}, "the tag 77; the tags are: cells .10, 20.; facets .1, 2, 3, 4."),
        ({"frozen": "inlet"}, "no group 'inlet'"),
        ({"frozen": [2.5]}, "neither a tag"),
        ({"frozen": {1: True}}, "not a mapping"),
        ({"frozen": np.ones(5, bool)}, "5 entries, but there are 25 vertices and 32 cells"),
    ],
)
def test_a_bad_option_is_refused(verb, options, cause):
    with pytest.raises(PlanishError, match=cause):
        verb(replace(SQUARE, cell_data={"heat": np.ones(32)}), **options)


def test_a_tag_that_cells_and_facets_share_must_be_told_apart(verb):
    mesh = replace(SQUARE, tags=SQUARE.tags // 10)
    with pytest.raises(PlanishError, match="'cells:1' or 'facets:1'"):
        verb(mesh, frozen=1)
    check_identical(
        verb(mesh, frozen="facets:1"), replace(out := verb(SQUARE, frozen=1), tags=out.tags // 10)
    )


def test_the_input_is_left_alone_and_may_be_read_only(verb, dimension):
    mesh = assorted(dimension)
    original = copy.deepcopy(mesh)
    for array in (mesh.points, mesh.cells, mesh.tags, mesh.facets, mesh.facet_tags):
        array.flags.writeable = False
    check(mesh, verb(mesh))
    check_identical(mesh, original)


@pytest.mark.parametrize(
    "reals, integers, order", [("f4", "i8", "C"), ("f8", "u1", "F"), ("f8", ">i4", "C"), ("f8", "u8", "F")]
)
def test_types_and_layouts_do_not_change_the_result(verb, reals, integers, order):
    mesh = with_sides(with_halves(box(8, 2)))
    mesh.points[30] += 1 / 32
    numbers = {name: getattr(mesh, name) for name in ("cells", "tags", "facets", "facet_tags")}
    numbers = {name: array.astype(integers, order) for name, array in numbers.items()}
    check_identical(verb(Mesh(mesh.points.astype(reals, order), **numbers)), verb(mesh))


def test_a_planar_mesh_keeps_its_constant_z(verb):
    flat = assorted(2)
    result = verb(replace(flat, points=np.pad(flat.points, ((0, 0), (0, 1)), constant_values=2.5)))
    assert (result.points[:, 2] == 2.5).all()
    check_identical(replace(result, points=result.points[:, :2]), verb(flat))


def test_unused_vertices_and_loose_facets_pass_through(verb, dimension):
    mesh = with_sides(box(4, dimension, 0.3))
    loose, count = 2 + np.random.default_rng(0).random((dimension + 1, dimension)), len(mesh.points)
    facets = np.vstack([mesh.facets, count + np.arange(dimension)])
    points = np.vstack([mesh.points, loose])
    result = verb(Mesh(points, mesh.cells, facets=facets, facet_tags=np.r_[mesh.facet_tags, 99]))
    assert np.array_equal(result.points[result.facets[result.facet_tags == 99][0]], loose[:-1])
    assert (result.points == loose[-1]).all(axis=1).sum() == 1
    check(Mesh(points, mesh.cells), Mesh(result.points, result.cells))


def test_a_single_cell(verb, dimension):
    mesh = Mesh(np.vstack([np.zeros(dimension), np.eye(dimension)]), [range(dimension + 1)])
    check(mesh, verb(mesh))


@pytest.mark.parametrize("offset", [1e6, 1e9])
def test_coordinates_far_from_the_origin(verb, dimension, offset):
    near = assorted(dimension)
    far = replace(near, points=near.points + offset)
    result = verb(far)
    check(near, replace(result, points=result.points - offset), tolerance=1e-13 * offset)
    assert planish.quality(result).mean == pytest.approx(planish.quality(verb(near)).mean, abs=0.01)


def test_materials_can_be_a_cell_field(verb):
    tagged = assorted(2)
    mesh = replace(tagged, tags=None, cell_data={"zone": tagged.tags})
    check(mesh, result := verb(mesh, materials="zone"), materials="zone")
    assert np.array_equal(result.points, verb(tagged).points)


def test_tags_that_number_the_cells_are_not_materials(verb):
    mesh = box(6, 2, 0.3)
    assert np.array_equal(verb(replace(mesh, tags=np.arange(72))).points, verb(mesh).points)
