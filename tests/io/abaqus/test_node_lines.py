"""What a deck gives node by node follows a new mesh where it stands for a face or a body."""

import dataclasses
import warnings

import numpy as np
import pytest
from deck_samples import FACES, Grid, Reading, lines
from format_samples import from_text, saved

import planish
from planish import PlanishError, write

SIZES = {2: 0.1, 3: 0.2}


def adapted(folder, text, size=0.1):
    result = planish.adapt(from_text(folder, "a.inp", text), size, device="cpu")
    with warnings.catch_warnings(action="error"):
        write(folder / "b.inp", result)
    return (folder / "b.inp").read_text()


def resultants(text, head="*CLOAD"):
    """By direction: the total force, and the sum of each force times its place."""
    deck, found = Reading(text), {}
    for name, direction, value in deck.rows(head):
        for node in [int(name)] if name.isdecimal() else deck.members("NSET", name):
            found[direction] = found.get(direction, 0) + float(value) * np.append(1, deck.nodes[node])
    return found


def assert_same_resultants(before, after, head="*CLOAD"):
    ours, theirs = resultants(after, head), resultants(before, head)
    assert ours.keys() == theirs.keys()
    for direction, expected in theirs.items():
        np.testing.assert_allclose(ours[direction], expected, atol=1e-8)


def held(folder, text):
    mesh = from_text(folder, "a.inp", text)
    return [] if mesh.required is None else (100 + 3 * mesh.required).tolist()


def graded(dimension, order, divisions=3):
    grid = Grid(dimension, divisions, order)
    corners = grid.cells[:, : dimension + 1]
    grid.points[:, 1] **= 1.2
    for column, (a, b) in enumerate([(0, 1), (1, 2), (2, 0), (0, 3), (1, 3), (2, 3)], dimension + 1):
        if column < grid.cells.shape[1]:
            grid.points[grid.cells[:, column]] = grid.points[corners[:, [a, b]]].mean(axis=1)
    return grid


def by_area(grid, test):
    """The part that each node of a face takes of a uniform traction, as FreeCAD and PrePoMax find it."""
    deck, shares = Reading(grid.text()), {}
    for element, side in grid.sides_where(test):
        size, row = np.linalg.norm(deck.outward(element, f"S{side}")), deck.elements[element]
        corners = [row[corner - 1] for corner in FACES[grid.corners][side - 1]]
        mids = [node for node in row[grid.corners :] if test(deck.nodes[node])]
        of_corner = 1 / len(corners) if not mids else 1 / 6 if len(mids) == 1 else 0
        for node in corners + mids:
            share = of_corner if node in corners else (1 - of_corner * len(corners)) / len(mids)
            shares[node] = shares.get(node, 0) + size * share
    return shares


@pytest.mark.parametrize("order", [1, 2])
def test_a_force_on_the_set_of_a_face_keeps_its_resultant_from_round_to_round(tmp_path, dimension, order):
    grid = graded(dimension, order)
    end = grid.nodes_where(lambda p: p[0] == 1)
    first = text = f"{grid.text()}*NSET, NSET=end\n{lines(end)}*CLOAD\nend, 2, -5.\nend, 1, 3\n"
    counts = [len(end)]
    for size in (SIZES[dimension], 0.5):
        text = adapted(tmp_path, text, size)
        assert_same_resultants(first, text)
        counts.append(len(Reading(text).nodes_where(lambda p: p[0] == 1)))
    assert counts[0] < counts[1] > counts[2]


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("zeros", [False, True])
def test_forces_by_area_stay_a_uniform_traction(tmp_path, dimension, order, zeros):
    grid = graded(dimension, order)
    shares = by_area(grid, lambda p: p[0] == 1)
    forces = "".join(f"{node},1,{7 * share:.13E}\n" for node, share in shares.items() if share or zeros)
    text = adapted(tmp_path, f"{grid.text()}*CLOAD\n{forces}".replace("E-", "d-"), SIZES[dimension])
    deck, new = Reading(text), planish.read(tmp_path / "b.inp")
    grid.points, grid.nodes, grid.elements = new.points, np.array(list(deck.nodes)), list(deck.elements)
    grid.cells = new.cells if order == 1 else np.hstack([new.cells, new.mid_nodes])
    expected = {node: 7 * share for node, share in by_area(grid, lambda p: p[0] == 1).items() if share}
    assert {int(node): float(value) for node, _, value in deck.rows("*CLOAD")} == pytest.approx(expected)
    assert len(expected) > len(shares)


def test_each_face_of_a_set_keeps_its_own_total_and_a_lone_node_its_force(tmp_path):
    grid = Grid(2, 8)
    nodes = grid.nodes_where(lambda p: (p[0] == 1) | ((p[0] == 0) & (p[1] <= 0.5)))
    lone = grid.node_at(0.5, 0.5)
    text = f"{grid.text()}*NSET, NSET=ends\n{lines([*nodes, lone])}*CLOAD\nends, 2, 1.\n"
    deck = Reading(adapted(tmp_path, text, 0.05))
    forces = [(deck.nodes[int(node)][0], float(value)) for node, _, value in deck.rows("*CLOAD")]
    assert [sum(force for x, force in forces if x == at) for at in (0, 0.5, 1)] == pytest.approx([5, 1, 9])
    assert [str(lone), "2", "1."] in deck.rows("*CLOAD") and len(forces) > 25


@pytest.mark.parametrize(
    "cards",
    [
        "*CLOAD\nend, 1, 1.\n166, 1, 0.5",
        "*STEP\n*CLOAD\nend, 1, 1.\n*END STEP\n*STEP\n*CLOAD\n166, 1, 0.\n*END STEP",
        "*CLOAD, USER\nend, 1, 1.",
        "*TRANSFORM, NSET=end, TYPE=C\n0, 0, 0, 0, 0, 1\n*CLOAD\nend, 1, 1.",
        "*BOUNDARY\n" + "".join(f"{160 + 3 * n}, 1, 1, 0.{n // 3}\n" for n in range(5)) + "160, 1, 1, 0.2",
    ],
    ids=["uneven", "replaced in part", "by a routine", "own directions", "several values"],
)
def test_nodes_stay_where_their_lines_are_not_those_of_one_face(tmp_path, cards):
    grid = Grid(2)
    end = grid.nodes_where(lambda p: p[0] == 1).tolist()
    assert set(held(tmp_path, f"{grid.text()}*NSET, NSET=end\n{lines(end)}{cards}\n")) >= set(end[:-1])


@pytest.mark.parametrize("order", [1, 2])
def test_faces_that_are_fixed_node_by_node_are_refined(tmp_path, dimension, order):
    grid = Grid(dimension, 3, order)
    supports = {
        ("1",): lambda p: p[0] == 0,
        ("2", "2"): lambda p: p[1] == 0,
        ("1", "1", "0.1"): lambda p: p[0] == 1,
    }
    text = "".join(lines([n, *rest] for n in grid.nodes_where(test)) for rest, test in supports.items())
    lone = [str(grid.node_at(2 / 3, 1, 1)), "2", "2"]
    deck = Reading(adapted(tmp_path, f"{grid.text()}*BOUNDARY\n{text}{lines([lone])}", SIZES[dimension]))
    (rows := deck.rows("*BOUNDARY")).remove(lone)
    for rest, test in supports.items():
        nodes = sorted(int(row[0]) for row in rows if tuple(row[1:]) == rest)
        assert nodes == deck.nodes_where(test) and len(nodes) > len(grid.nodes_where(test))


@pytest.mark.parametrize("keyword", ["*BOUNDARY", "*TEMPERATURE"])
def test_no_node_falls_between_two_sets_that_share_a_face_or_a_body(tmp_path, dimension, keyword):
    def within(p):
        return (p[0] == 0) | (keyword == "*TEMPERATURE")

    grid = Grid(dimension)
    low, high = (grid.nodes_where(lambda p, up=up: within(p) & ((p[1] > 0.4) == up)) for up in (False, True))
    text = f"{grid.text()}*NSET, NSET=low\n{lines(low)}*NSET, NSET=high\n{lines(high)}"
    deck = Reading(adapted(tmp_path, f"{text}{keyword}\nlow, 1\n{keyword}\nhigh, 1\n", 0.14))
    nodes = sorted(deck.members("NSET", "low") + deck.members("NSET", "high"))
    assert nodes == deck.nodes_where(within) and len(nodes) > len(low) + len(high)


@pytest.mark.parametrize("order", [1, 2])
def test_temperatures_of_all_nodes_are_interpolated(tmp_path, order):
    grid = Grid(2, 4, order)
    text = f"{grid.text()}*NODE\n1, 5., 5.\n*Initial Conditions, type=Temperature\n"
    text += lines([str(node), 20.0] for node in [1, *grid.nodes]) + "*TEMPERATURE\n"
    text += lines(zip(grid.nodes.astype(str), 20 + 80 * grid.points[:, 0] ** order, strict=True))
    deck = Reading(adapted(tmp_path, text))
    initial, final = (
        {int(n): float(t) for n, t in deck.rows(head)} for head in ("*INITIAL CONDITIONS", "*TEMPERATURE")
    )
    assert initial == pytest.approx(dict.fromkeys(deck.nodes, 20))
    assert final == pytest.approx({n: 20 + 80 * p[0] ** order for n, p in deck.nodes.items() if n != 1})
    assert len(final) > 2 * len(grid.nodes)
    mesh = planish.adapt(planish.read(tmp_path / "a.inp"), 0.1, device="cpu")
    del mesh.point_data["abaqus:temperature_2"]
    with pytest.raises(PlanishError, match=r"'abaqus:temperature_2' of \*TEMPERATURE on line \d+"):
        write(tmp_path / "c.inp", mesh)


def test_smoothing_keeps_the_lines_and_nodes_that_slide_get_new_forces(tmp_path, device):
    grid = graded(2, 1, 4)
    end = grid.nodes_where(lambda p: p[0] == 1)
    text = f"{grid.text()}*NSET, NSET=end\n{lines(end)}*CLOAD\nend, 1, 1.\n"
    mesh = from_text(tmp_path, "a.inp", text)
    smoothed = planish.smooth(mesh, device=device)
    moved = (smoothed.points != mesh.points).any(axis=1)
    assert moved[grid.points[:, 0] == 0].any() and not moved[grid.points[:, 0] == 1].any()
    scaled = dataclasses.replace(mesh, points=1000 * mesh.points + 5)
    for each in (smoothed, scaled):
        assert saved(tmp_path, each, "b.inp").read_text().endswith("*CLOAD\nend, 1, 1.\n")
    slid = dataclasses.replace(mesh, points=Grid(2).points)
    assert_same_resultants(text, saved(tmp_path, slid, "b.inp").read_text())


def test_faces_of_an_instance_and_a_change_of_order(tmp_path):
    grid = Grid(3, 2)
    text = f"*Part, name=A\n{grid.text()}*End Part\n*Instance, name=A-1, part=A\n*End Instance\n*Boundary\n"
    text += lines([f"A-1.{node}", "PINNED"] for node in grid.nodes_where(lambda p: p[0] == 0))
    text += (
        f"*Nset, nset=end, instance=A-1\n{lines(grid.nodes_where(lambda p: p[0] == 1))}*Cload\nend, 3, 2.\n"
    )
    raised = saved(tmp_path, from_text(tmp_path, "a.inp", text).with_order(2), "b.inp").read_text()
    assert raised.count("A-1.") == 25 + 16
    deck = Reading(raised := raised.replace("A-1.", ""))
    assert sorted(int(row[0]) for row in deck.rows("*BOUNDARY")) == deck.nodes_where(lambda p: p[0] == 0)
    np.testing.assert_allclose(resultants(raised)["3"], [18, 18, 9, 9])


def test_a_force_on_a_face_of_hexahedra_follows_their_pieces(tmp_path):
    nodes = lines([n + 1, n // 4, n // 2 % 2, n % 2] for n in range(12))
    text = f"*NODE\n{nodes}*ELEMENT, TYPE=C3D8\n1, 1, 5, 7, 3, 2, 6, 8, 4\n2, 5, 9, 11, 7, 6, 10, 12, 8\n"
    text += "*NSET, NSET=top\n2, 4, 6, 8, 10, 12\n*CLOAD\ntop, 3, -1.\n"
    mesh = from_text(tmp_path, "a.inp", text).to_simplices().with_order(2)
    assert_same_resultants(text, saved(tmp_path, mesh, "b.inp").read_text())
