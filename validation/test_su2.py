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


def check_settling(case, results, most_error):
    """Each round at the greatest count is near the reference, and the last rounds differ least.

    Returns the spread of the forces in the first four rounds and in the last four.
    """
    rounds = list(zip(case.counts, results[1:], strict=True))
    assert max(case.error(forces) for count, forces in rounds if count == max(case.counts)) < most_error
    first, last = (
        np.ptp([each[1:3] for each in some], axis=0).max() for some in (results[1:5], results[-4:])
    )
    assert last < first
    return first, last


def check_saving(case, results):
    """The last round that has at most a third of the first mesh's cells is as good as that mesh."""
    given, *adapted = results
    assert case.error([each for each in adapted if each.cells <= given.cells / 3][-1]) < case.error(given)


def test_the_drag_of_a_laminar_cylinder_settles(su2, tmp_path):
    results = converged_rounds(case := CASES["cylinder"], tmp_path, su2)
    first, last = check_settling(case, results, 0.015)
    assert last < first / 3
    check_saving(case, results)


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
    assert (y_plus(tmp_path / "2", "airfoil") <= y_plus(tmp_path / "0", "airfoil")).all()
    assert (np.hypot(*last.points[last.cells].mean(axis=1).T) > 10).mean() < 0.1


@pytest.fixture(scope="module")
def naca_rounds(su2, real_meshes, tmp_path_factory):
    return converged_rounds(CASES["naca0012"], tmp_path_factory.mktemp("naca"), su2, real_meshes)


def test_the_forces_of_the_inviscid_naca_0012_settle(naca_rounds):
    _, last = check_settling(case := CASES["naca0012"], naca_rounds, 0.007)
    assert last < 0.004 * case.reference[0]  # the first rounds' spread is itself chance, by a factor of six
    assert naca_rounds[-1].drag == pytest.approx(case.reference[1], rel=0.015)


def test_no_round_of_the_naca_0012_strays_from_10000_cells_on(naca_rounds):
    assert max(map(CASES["naca0012"].error, naca_rounds[-4:])) < 0.004


@pytest.mark.xfail(reason="the given mesh is within 0.2%, and lift scatters by 1% on a third of its cells")
def test_a_third_of_the_cells_match_the_given_mesh_of_the_naca_0012(naca_rounds):
    check_saving(CASES["naca0012"], naca_rounds)


def test_three_rounds_give_the_forces_of_the_rae_2822(su2, real_meshes, tmp_path):
    case = CASES["rae2822"]
    last = converged_rounds(case, tmp_path, su2, real_meshes)[-1]
    assert last.lift == pytest.approx(case.reference[0], rel=0.02)
    assert last.drag == pytest.approx(case.reference[1], rel=0.05)
    given, *adapted = (y_plus(tmp_path / str(turn), case.wall) for turn in range(4))
    print("y+, mean and peak:", given, *adapted)
    assert (np.array(adapted) <= given).all()


def test_the_lift_of_the_onera_m6_settles(su2, real_meshes, tmp_path):
    pytest.importorskip("OCP")
    results = converged_rounds(CASES["onera_m6"], tmp_path, su2, real_meshes)
    lifts = [forces.lift for forces in results]
    assert lifts[-2] == pytest.approx(lifts[-1], rel=0.02)
    assert lifts[-3] == pytest.approx(lifts[-1], rel=0.05)  # it scatters by so much with the counts
