"""`improve` on cells that only finer sizes can cure."""

from dataclasses import replace

import numpy as np
import pytest
from field_samples import layered
from invariants import check, check_identical
from round_shapes import tube, wrapped
from scores import qualities
from shapes import box, renumbered, slanted
from workloads import determinants

import planish
from planish import Mesh
from planish.adaptation import tuning


def flattened(mesh, *scales):
    return replace(mesh, points=mesh.points * scales)


def sheet(dimension, thickness, divisions=4):
    """The unit square or cube pressed into one layer of cells."""
    mesh = box(divisions, dimension)
    used, cells = np.unique(
        mesh.cells[(mesh.points[mesh.cells, -1] < 1.5 / divisions).all(axis=1)], return_inverse=True
    )
    points = mesh.points[used] * np.r_[np.ones(dimension - 1), thickness * divisions]
    return Mesh(points, cells.reshape(-1, dimension + 1).astype(np.int32))


def cone(sides, height):
    """Two fans, as a CAD system exports it."""
    angles, rim = 2 * np.pi * np.arange(sides) / sides, 2 + np.arange(sides)
    points = np.r_[[[0, 0, 0], [0, 0, height]], np.c_[np.cos(angles), np.sin(angles), 0 * angles]]
    onward = np.roll(rim, -1)
    return Mesh(points, np.r_[np.c_[0 * rim, onward, rim], np.c_[0 * rim + 1, rim, onward]])


def hoop(radius=0.1):
    """A slender torus with equal angles both ways, and so with no ridges to end its strips."""

    def place(angle, share):
        out = 2 + radius * np.cos(2 * np.pi * share)
        return np.c_[out * np.cos(angle), out * np.sin(angle), radius * np.sin(2 * np.pi * share)]

    return wrapped(36, 18, place, closed=True)


def drilled_plate(sides=48, radius=0.02):
    """A flat face in space, with fans from its corners to a small hole."""
    angles, rim = 2 * np.pi * np.arange(sides) / sides, 4 + np.arange(sides)
    corners, quarter = np.array([[1.0, 1], [-1, 1], [-1, -1], [1, -1]]), np.arange(4)
    points = np.r_[corners, radius * np.c_[np.cos(angles), np.sin(angles)]]
    fans = np.c_[np.arange(sides) * 4 // sides, np.roll(rim, -1), rim]
    between = np.c_[np.roll(quarter, 1), quarter, 4 + quarter * sides // 4]
    return slanted(Mesh(np.c_[points, 0 * points[:, 0]], np.r_[fans, between]))


def kept_stretching(mesh):
    return any("'isotropic'" in note for note in mesh.summary.notes)


@pytest.mark.parametrize(
    "mesh, most_cells",
    [(tube(48, 20.0), 3000), (cone(180, 2.0), 1500), (hoop(), 6000), (drilled_plate(), 2000)],
    ids=["strips", "fans", "hoop", "hole"],
)
def test_the_needles_of_a_cad_tessellation_are_repaired(mesh, most_cells, device):
    assert qualities(mesh).min() < 0.2
    for given in (mesh, renumbered(mesh)):
        result = planish.improve(given, device=device)
        check(given, result, tolerance=0.02 * np.linalg.norm(np.ptp(mesh.points, axis=0)))
        assert qualities(result).min() > 0.28 and qualities(result).mean() > 0.6
        assert abs(result.summary.size_change[None]) < 0.003
        assert len(result.cells) < most_cells and not kept_stretching(result)


def test_a_gap_is_refined_as_far_as_its_width_demands_in_any_units(dimension, device):
    mesh = sheet(dimension, 0.005)
    check(mesh, result := planish.improve(mesh, device=device))
    assert qualities(mesh).min() < 0.15 and qualities(result).min() > 0.29
    assert len(result.cells) < {2: 200, 3: 9000}[dimension] and not kept_stretching(result)
    small = planish.improve(flattened(mesh, 2.0**-30), device=device)
    assert len(small.cells) == pytest.approx(len(result.cells), rel=0.2)


def test_refinement_repeats_on_any_number_of_threads(dimension):
    mesh = sheet(dimension, 0.01)
    check_identical(*(planish.improve(mesh, device="cpu", threads=threads) for threads in (1, 3)))


def test_a_gap_leaves_the_sizes_far_from_it_alone(device):
    mesh = box(24, 2)
    x, y = mesh.points.T.copy()
    slot = (np.abs(mesh.points[mesh.cells].mean(axis=1) - [0.25, 0.25]) < [1 / 8, 5 / 24]).all(axis=1)
    mesh.points[(np.abs(x - 0.25) < 0.13) & np.isclose(y, 1 / 24), 1] = 0.002
    used, cells = np.unique(mesh.cells[~slot], return_inverse=True)
    mesh = Mesh(mesh.points[used], cells.reshape(-1, 3))
    for options in ({}, {"threshold": 0.3}):
        check(mesh, result := planish.improve(mesh, feature_angle=0, device=device, **options))
        assert qualities(mesh).min() < 0.1 and qualities(result).min() >= 0.3
        far = [np.count_nonzero(each.points[:, 0] > 0.6) for each in (mesh, result)]
        assert far[1] == pytest.approx(far[0], rel=0.1)


def test_a_fixed_boundary_gains_no_cells(dimension, device):
    mesh = sheet(dimension, 0.005)
    check(mesh, result := planish.improve(mesh, boundary="fixed", device=device))
    assert qualities(result).min() >= qualities(mesh).min() * (1 - 1e-9)
    assert len(result.cells) < 1.5 * len(mesh.cells)


def test_a_sharp_wedge_is_not_refined_along_its_ridge(device):
    mesh = box(2, 3)
    mesh.points[:, 2] *= 0.01 * mesh.points[:, 0]
    points, numbers = np.unique(mesh.points, axis=0, return_inverse=True)
    cells = numbers[mesh.cells]
    mesh = Mesh(points, cells[np.abs(determinants(points, cells)) > 1e-12])
    result = planish.improve(mesh, "isotropic", feature_angle=0, device=device)
    assert qualities(result).min() >= qualities(mesh).min() * (1 - 1e-9) and len(result.cells) < 3000


@pytest.mark.parametrize("power", [1, 2])
def test_a_sharp_tip_or_a_cusp_gets_no_worse(power, device):
    x = np.linspace(0, 1, 9)
    lower, upper = np.arange(9), np.r_[0, 9 + np.arange(8)]
    points = np.r_[np.c_[x, 0 * x], np.c_[x, 0.03 * x**power][1:]]
    mesh = Mesh(
        points, np.r_[np.c_[lower[:-1], lower[1:], upper[1:]], np.c_[lower[1:-1], upper[2:], upper[1:-1]]]
    )
    result = planish.improve(mesh, device=device)
    check(mesh, result, tolerance=0.005)
    assert qualities(result).min() >= qualities(mesh).min() * (1 - 1e-9)
    assert qualities(result).mean() > qualities(mesh).mean() and len(result.cells) < 500


@pytest.mark.parametrize("seed", range(6))
def test_ragged_materials_get_no_worse_and_are_not_refined_in_vain(dimension, seed, device):
    mesh = box({2: 12, 3: 3}[dimension], dimension, 0.6, seed)
    mesh.tags = np.random.default_rng(seed).integers(2, size=len(mesh.cells))
    check(mesh, result := planish.improve(mesh, feature_angle=0, device=device))
    assert qualities(result).min() >= qualities(mesh).min() * (1 - 1e-9)
    assert len(result.cells) < 20 * len(mesh.cells) and not kept_stretching(result)


def test_refinement_stops_at_its_limit_and_says_so(device, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_ADDED", 200)
    mesh = sheet(2, 1e-4)
    check(mesh, result := planish.improve(mesh, device=device))
    assert 200 < len(result.cells) < 1000 and not result.summary.converged
    assert qualities(result).min() > 5 * qualities(mesh).min()


def test_a_layer_stays_while_a_gap_beside_it_is_refined(device):
    layer, rows, _ = layered(2, 1000, 1.5)
    gap = sheet(2, 0.005)
    mesh = Mesh(np.r_[layer.points, gap.points - [0, 1]], np.r_[layer.cells, gap.cells + len(layer.points)])
    check(mesh, result := planish.improve(mesh, device=device))
    held = np.flatnonzero(rows < 8)
    assert np.array_equal(result.points[result.summary.old_to_new[held]], mesh.points[held])
    below = result.points[result.cells[:, 0], 1] < -0.5
    assert qualities(result)[below].min() > 0.35 and np.count_nonzero(~below) < 1.05 * len(layer.cells)
