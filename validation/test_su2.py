"""SU2 solves, the command adapts with its defaults, and SU2 restarts: the forces must come out right."""

import loop
import numpy as np
import pytest
from aerofoil import o_grid
from layer_samples import first_cells
from rounds import run_rounds
from su2_cases import CASES, RANS

import planish

pytestmark = pytest.mark.filterwarnings("ignore::planish.io.FormatWarning")


@pytest.fixture(scope="module")
def su2(solver):
    return solver("su2")


def converged_rounds(case, folder, su2, meshes=None):
    options = ("--geometry", meshes / case.geometry) if case.geometry else ()
    results = run_rounds(folder, case.mesh(meshes), case.settings, case.counts, su2, options)
    assert all(forces.converged for forces in results)
    assert [forces.cells for forces in results[1:]] == pytest.approx(case.counts, rel=0.15)
    return results


def solved(folder):
    return planish.read(folder / "mesh.su2", solution=folder / "flow.vtu").to_simplices()


def y_plus(folder, wall):
    """Its mean along the wall, and its greatest value."""
    mesh = solved(folder)
    facets = mesh.facets[np.isin(mesh.facets, mesh.vertices_of(wall)).all(axis=1)]
    lengths = np.linalg.norm(np.diff(mesh.points[facets], axis=1)[:, 0], axis=1)
    values = mesh.point_data["Y_Plus"][facets]
    return np.array([np.average(values.mean(axis=1), weights=lengths), values.max()])


def check_settling(case, results, last_error):
    """Errors scatter from round to round, so they are averaged over the rounds of one count."""
    counts, (given, *adapted) = np.array(case.counts), results
    cells, errors = np.array([(forces.cells, case.error(forces)) for forces in adapted]).T
    means = {cells[counts == count].max(): errors[counts == count].mean() for count in np.unique(counts)}
    assert min(error for most, error in means.items() if most <= given.cells / 3) < case.error(given)
    assert means[max(means)] < last_error
    first, last = (
        np.ptp([forces[1:3] for forces in some], axis=0).max() for some in (adapted[:4], adapted[-4:])
    )
    assert last < first / 3


def test_the_drag_of_a_laminar_cylinder_settles(su2, tmp_path):
    case = CASES["cylinder"]
    check_settling(case, converged_rounds(case, tmp_path, su2), 0.015)


def test_the_example_settles_and_plots(su2, tmp_path):
    results = loop.main(tmp_path, counts=(3000, 3000, 3000, 6000, 6000, 12000), run=su2)
    assert all(forces.converged for forces in results)
    for forces in results[-3:-1]:
        assert forces[1:3] == pytest.approx(results[-1][1:3], rel=0.02)
    assert (tmp_path / "loop.png").stat().st_size > 0


def test_a_turbulent_layer_keeps_its_height_and_its_y_plus(su2, tmp_path):
    """At a low Reynolds number and with few iterations, which is enough for the flow beside the wall."""
    settings, height = RANS | {"REYNOLDS_NUMBER": 1e6, "ITER": 200}, 5e-5
    mesh = planish.adapt(o_grid(48), first_layer={"airfoil": height})
    results = run_rounds(tmp_path, mesh, settings, (10000, 10000), su2)
    assert results[-1].cells == pytest.approx(10000, rel=0.15)
    last = solved(tmp_path / "2")
    assert np.median(first_cells(last, last.vertices_of("airfoil"))) == pytest.approx(height, rel=0.2)
    assert y_plus(tmp_path / "2", "airfoil")[0] < 1.15 * y_plus(tmp_path / "0", "airfoil")[0]
    assert (np.hypot(*last.points[last.cells].mean(axis=1).T) > 10).mean() < 0.1


def test_the_forces_of_the_inviscid_naca_0012_settle(su2, real_meshes, tmp_path):
    case = CASES["naca0012"]
    results = converged_rounds(case, tmp_path, su2, real_meshes)
    check_settling(case, results, 0.01)
    assert results[-1].drag == pytest.approx(case.reference[1], rel=0.015)


def test_three_rounds_give_the_forces_of_the_rae_2822(su2, real_meshes, tmp_path):
    case = CASES["rae2822"]
    last = converged_rounds(case, tmp_path, su2, real_meshes)[-1]
    assert last.lift == pytest.approx(case.reference[0], rel=0.02)
    assert last.drag == pytest.approx(case.reference[1], rel=0.05)
    mean, peak = y_plus(tmp_path / "3", case.wall) / y_plus(tmp_path / "0", case.wall)
    assert mean < 1 and peak < 1.25  # first cells scatter by a quarter of their height


def test_the_lift_of_the_onera_m6_settles(su2, real_meshes, tmp_path):
    pytest.importorskip("OCP")
    results = converged_rounds(CASES["onera_m6"], tmp_path, su2, real_meshes)
    lifts = [forces.lift for forces in results]
    assert lifts[-3:-1] == pytest.approx([lifts[-1]] * 2, rel=0.02)
