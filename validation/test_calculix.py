"""CalculiX solves the decks that planish writes, and adapting to its stress makes the answers better."""

import os
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from deck_samples import STEEL, Grid, lines
from structures import bracket, plate_with_bore, step, totals, write_deck

import planish
from planish.cli import main

pytestmark = pytest.mark.filterwarnings("error::planish.io.FormatWarning")

# From `test_the_converged_values`, whose meshes are too large to solve each time.
PEAK_STRESS = 329.5
STRAIN_ENERGY = 48.98


@pytest.fixture(scope="session")
def ccx(solver):
    run = solver("calculix")

    def solve(deck):
        printed = run("ccx", deck.stem, cwd=deck.parent)
        assert "Job finished" in printed and "*ERROR" not in printed, printed
        return planish.read(deck, solution=deck.with_suffix(".frd"))

    return solve


def command(*words):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, words)))
    assert not ended.value.code


def adapted(ccx, deck, *counts):
    """The last deck and its solved mesh, after a round for each count."""
    mesh = ccx(deck)
    for number, cells in enumerate(counts, 1):
        new = deck.with_name(f"round{number}.inp")
        command(
            "adapt", deck, new, "--solution", deck.with_suffix(".frd"), "--field", "STRESS", "--cells", cells
        )
        mesh = ccx(deck := new)
    return deck, mesh


def peak(mesh):
    return mesh.point_data["STRESS"][:, 0].max()


def test_a_plate_with_a_bore_reaches_its_peak_stress_in_three_rounds(ccx, tmp_path):
    deck = write_deck(plate_with_bore, tmp_path / "plate.inp", order=2)
    first, (last, mesh) = peak(ccx(deck)), adapted(ccx, deck, 4000, 4000, 4000)
    print(f"peak stress {first:.1f}, then {peak(mesh):.1f} with {len(mesh.cells)} cells")
    assert abs(peak(mesh) / PEAK_STRESS - 1) < 0.01 < abs(first / PEAK_STRESS - 1)
    assert len(mesh.cells) == pytest.approx(4000, rel=0.1)
    assert totals(last)[1][0] == pytest.approx(-12500, rel=1e-6)


@pytest.mark.parametrize(("order", "cells", "size"), [(1, 8000, 3.3), (2, 4000, 4.2)], ids=["C3D4", "C3D10"])
def test_a_bracket_has_half_the_error_of_a_uniform_mesh(ccx, tmp_path, order, cells, size):
    first = write_deck(bracket, tmp_path / "bracket.inp", order)
    last, mesh = adapted(ccx, first, cells, cells, cells)
    count = len(ccx(uniform := write_deck(bracket, tmp_path / "uniform.inp", order, size)).cells)
    ours, theirs = (1 - totals(deck)[0] / STRAIN_ENERGY for deck in (last, uniform))
    print(f"error {ours:.2%} with {len(mesh.cells)} cells, and {theirs:.2%} with {count} uniform ones")
    assert count >= len(mesh.cells) > 0.9 * cells and 0 < ours <= theirs / 2
    np.testing.assert_allclose(totals(last)[1], totals(first)[1], atol=1e-4)


@pytest.mark.usefixtures("real_meshes")  # which marks the long runs
def test_the_converged_values(ccx, tmp_path):
    def towards_the_peak(x, y, z):
        return 0.04 + 0.11 * np.linalg.norm([x, y - 5, z])

    plate = ccx(write_deck(plate_with_bore, tmp_path / "plate.inp", 2, towards_the_peak))
    energies, deck = [], write_deck(bracket, tmp_path / "bracket.inp", 2)
    for cells in (12000, 36000):
        last, mesh = adapted(ccx, deck, cells // 2, cells)
        energies.append((len(mesh.cells), totals(last)[0]))
        deck = last.rename(tmp_path / f"bracket{cells}.inp")
    # The error of quadratic elements falls with the count to the power 4/3.
    (few, low), (many, high) = energies
    limit = high + (high - low) / ((many / few) ** (4 / 3) - 1)
    print(f"peak stress {peak(plate):.2f}; strain energies {energies}, and in the limit {limit:.4f}")
    assert peak(plate) == pytest.approx(PEAK_STRESS, rel=1e-3)
    assert limit == pytest.approx(STRAIN_ENERGY, rel=3e-4)


def test_the_example(solver, tmp_path, monkeypatch):
    program = Path(solver("calculix")("sh", "-c", "command -v ccx").strip())
    (tmp_path / "ccx").symlink_to(program)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "calculix_loop.py"))
    assert example["main"](tmp_path / "plate", cells=2000, rounds=2)[-1] == pytest.approx(
        PEAK_STRESS, rel=0.01
    )


@pytest.mark.parametrize("verb", [["improve"], ["adapt", "--size", 3]], ids=lambda verb: verb[0])
def test_a_real_contact_deck_still_solves(ccx, tmp_path, real_meshes, verb):
    deck = shutil.copy(real_meshes / "ccx_contact_tet10.inp", tmp_path / "contact.inp")
    command(verb[0], deck, tmp_path / "new.inp", *verb[1:])
    before, after = (ccx(path).point_data["DISP"][:, 2].min() for path in (deck, tmp_path / "new.inp"))
    assert after == pytest.approx(before, rel=0.1)


JOINTS = {
    "tie": "*TIE, NAME=joint\nupper, lower\n",
    "tied nodes": "*TIE, NAME=joint\nnodes, lower\n",
    "contact": "*SURFACE INTERACTION, NAME=i\n*SURFACE BEHAVIOR, PRESSURE-OVERCLOSURE=LINEAR\n1e7\n"
    "*CONTACT PAIR, INTERACTION=i, TYPE=SURFACE TO SURFACE\nupper, lower\n",
}


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("joint", JOINTS)
def test_joints_pass_the_whole_load_on(ccx, tmp_path, joint, order):
    """Two cubes with meshes that do not match, and a pressure that is given face by face."""
    below, above = Grid(3, 2, order), Grid(3, 3, order, first=5000, shift=[0, 0, 1])
    text = below.text() + above.text() + STEEL + "*SOLID SECTION, ELSET=all, MATERIAL=steel\n"
    for axis, name in enumerate("xyz"):
        nodes = (grid.nodes_where(lambda p, axis=axis: p[axis] == 0) for grid in (below, above))
        text += f"*NSET, NSET={name}\n{''.join(map(lines, nodes))}"
    for name, grid in (("lower", below), ("upper", above)):
        text += f"*SURFACE, NAME={name}\n" + grid.listed_sides(lambda p: p[2] == 1, "{}, S{}")
    text += f"*SURFACE, NAME=nodes, TYPE=NODE\n{lines(above.nodes_where(lambda p: p[2] == 1))}{JOINTS[joint]}"
    loads = "*DLOAD\n" + above.listed_sides(lambda p: p[2] == 2, "{}, P{}, 100.")
    (deck := tmp_path / "job.inp").write_text(text + step("x, 1\ny, 2\nz, 3", loads.strip(), "z"))
    for verb in (["improve"], ["adapt", "--size", 0.25]):
        command(verb[0], deck, new := tmp_path / "new.inp", *verb[1:])
        mesh = ccx(new)
        assert totals(new)[1][2] == pytest.approx(100, rel=1e-3)
        assert mesh.point_data["DISP"][:, 2].min() == pytest.approx(-200 / 210000, rel=0.05)
    assert len(mesh.cells) > 2 * (len(below.cells) + len(above.cells))


@pytest.mark.parametrize("output", ["FILE", "FILE, OUTPUT=2D", "FILE, OUTPUT=3D", "OUTPUT, OUTPUT=3D"])
@pytest.mark.parametrize("kind", ["CPS3", "CPE6", "CAX6"])
def test_plane_jobs_in_every_form_of_results(ccx, tmp_path, kind, output):
    """A square in tension. *NODE OUTPUT makes the results binary."""
    grid = Grid(2, 4, 1 + kind.endswith("6"))
    text = re.sub("CPS.", kind, grid.text()) + STEEL + "*SOLID SECTION, ELSET=all, MATERIAL=steel\n"
    text += "".join(
        f"*NSET, NSET={'xy'[i]}\n{lines(grid.nodes_where(lambda p, i=i: p[i] == 0))}" for i in (0, 1)
    )
    for pull in (-5.0, -21.0):
        loads = grid.listed_sides(lambda p: p[1] == 1, f"{{}}, P{{}}, {pull}")
        text += f"*STEP\n*STATIC\n*BOUNDARY\nx, 1\ny, 2\n*DLOAD\n{loads}*NODE {output}\nU\n"
        text += f"*{'EL' if 'FILE' in output else 'ELEMENT'} {output}\nS\n*END STEP\n"
    (deck := tmp_path / "job.inp").write_text(text)
    command("adapt", deck, new := tmp_path / "new.inp", "--size", 0.12)
    mesh = ccx(new)
    strain = 1e-4 * (1 - 0.3**2 * (kind == "CPE6"))
    np.testing.assert_allclose(mesh.point_data["DISP"][:, 1], strain * mesh.points[:, 1], atol=1e-7)
    np.testing.assert_allclose(mesh.point_data["STRESS"][:, 1], 21, rtol=2e-3)
    with pytest.raises(planish.PlanishError, match="computed on this mesh"):
        planish.read(deck, solution=new.with_suffix(".frd"))


@pytest.mark.parametrize("order", [1, 2])
def test_forces_on_nodes_have_the_same_total(ccx, tmp_path, order):
    grid = Grid(3, 3, order)
    end, probe = grid.nodes_where(lambda p: p[0] == 1), grid.node_at(2 / 3, 1, 1)
    wall = grid.nodes_where(lambda p: p[0] == 0)
    text = f"{grid.text()}*NSET, NSET=end\n{lines(end)}*NSET, NSET=wall\n{lines(wall)}"
    text += STEEL + "*SOLID SECTION, ELSET=all, MATERIAL=steel\n"
    (deck := tmp_path / "job.inp").write_text(
        text + step("wall, 1, 3", f"*CLOAD\nend, 3, -2.\n{probe}, 2, 7.", "wall")
    )
    last, _ = adapted(ccx, deck, 1500, 1500)
    np.testing.assert_allclose(totals(last)[1], [0, -7, 2 * len(end)], atol=1e-4)


@pytest.mark.parametrize("order", [1, 2])
def test_a_job_that_is_given_node_by_node_keeps_its_exact_answer(ccx, tmp_path, order):
    """A cube on three planes of symmetry, which is heated evenly and pulled through a node set."""
    grid = Grid(3, 3, order)
    end, wall = (grid.nodes_where(lambda p, x=x: p[0] == x) for x in (1, 0))
    text = (
        f"{grid.text()}*NSET, NSET=end\n{lines(end)}*NSET, NSET=wall\n{lines(wall)}{STEEL}*EXPANSION\n1e-5\n"
    )
    text += "*SOLID SECTION, ELSET=all, MATERIAL=steel\n*INITIAL CONDITIONS, TYPE=TEMPERATURE\nall, 0.\n"
    supports = lines([n, i + 1] for i in range(3) for n in grid.nodes_where(lambda p, i=i: p[i] == 0))
    loads = f"*TEMPERATURE\n{lines([n, 50] for n in grid.nodes)}*CLOAD\nend, 1, {210 / len(end):.12g}"
    (deck := tmp_path / "job.inp").write_text(text + step(supports.strip(), loads, "wall"))
    for size in (0.2, 0.45):
        command("adapt", deck, deck := tmp_path / f"size{100 * size:.0f}.inp", "--size", size)
        mesh = ccx(deck)
        assert (mesh.points[:, 0] == 1).sum() != len(end)
        np.testing.assert_allclose(mesh.point_data["DISP"], mesh.points * [15e-4, 2e-4, 2e-4], atol=1e-7)
