"""A deck says the same of a new mesh."""

import dataclasses
import re
import warnings

import numpy as np
import pytest
from deck_samples import STEEL, Grid, Reading, lines
from format_samples import box, from_text, remeshed, saved

import planish
from planish import PlanishError, read, write
from planish.mesh.mesh import Block, Group

SIZES = {2: 0.1, 3: 0.16}


def refined(folder, text, size=0.1, device="cpu"):
    mesh = from_text(folder, "a.inp", text)
    result = planish.adapt(mesh, size, device=device)
    assert len(result.cells) != len(mesh.cells)
    with warnings.catch_warnings(action="error"):
        write(folder / "b.inp", result)
    return (folder / "b.inp").read_bytes().decode()


def along(axis, dimension):
    return np.eye(dimension)[axis]


def whole_job(grid):
    left, steel = grid.nodes_where(lambda p: p[0] == 0), grid.elements_where(lambda p: p[0] < 0.5)
    return (
        f"** a job\n*HEADING\nA plate\n{grid.text()}** its sets\n*NSET, NSET=left\n{lines(left)}"
        f"*ELSET, ELSET=steel\n{lines(steel)}{STEEL}*SOLID SECTION, ELSET=steel, MATERIAL=steel\n"
        f"*SURFACE, NAME=right\n{grid.listed_sides(lambda p: p[0] == 1, '{}, S{}')}"
        f"*SURFACE, NAME=floor, TYPE=NODE\n{lines(grid.nodes_where(lambda p: p[1] == 0))}"
        "*STEP\n*STATIC\n*BOUNDARY\nleft, 1, 2\n*DSLOAD\nright, P, 2.\n"
        "*DLOAD, AMPLITUDE=a\nall, GRAV, 9.8, 0, 1, 0\n"
        f"*DLOAD, OP=MOD\n{grid.listed_sides(lambda p: (p[1] == 1) & (p[0] <= 0.25), '{}, P{}, 8.')}"
        f"{grid.listed_sides(lambda p: (p[1] == 1) & (p[0] >= 0.25), '{}, P{}, -4.')}"
        f"*CLOAD\n{grid.node_at(0.75, 0.5, 0.5)}, 2, -1.\n*END STEP\n"
    )


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("coarser", [False, True])
def test_sets_surfaces_and_loads_follow_the_mesh(tmp_path, device, dimension, order, coarser):
    grid = Grid(dimension, 4, order)
    text = refined(tmp_path, whole_job(grid), 0.6 if coarser else SIZES[dimension], device)
    deck = Reading(text)
    assert deck.members("NSET", "left") == deck.nodes_where(lambda p: p[0] == 0)
    assert deck.members("NSET", "all") == sorted(deck.nodes)
    assert sorted(int(node) for (node,) in deck.rows("*SURFACE, NAME=floor")) == deck.nodes_where(
        lambda p: p[1] == 0
    )
    assert deck.size(deck.members("ELSET", "steel")) == pytest.approx(0.5)
    assert deck.size(deck.members("ELSET", "all")) == pytest.approx(1)
    np.testing.assert_allclose(deck.resultant("*SURFACE, NAME=right"), along(0, dimension), atol=1e-12)
    np.testing.assert_allclose(deck.resultant("*DLOAD, OP=MOD"), -along(1, dimension), atol=1e-12)
    assert deck.nodes[grid.node_at(0.75, 0.5, 0.5)].tolist() == [0.75, 0.5, 0.5][:dimension]
    for kept in ("** a job\n*HEADING\nA plate\n", "** its sets\n", "all, GRAV, 9.8, 0, 1, 0\n", STEEL):
        assert kept in text
    assert text.endswith(f"*CLOAD\n{grid.node_at(0.75, 0.5, 0.5)}, 2, -1.\n*END STEP\n")


def test_a_deck_as_users_save_it_gives_the_same_job(tmp_path):
    text = whole_job(Grid(2))
    untidy = re.sub(r"(?m)^(\d.*)$", r" \1 ,", text.lower().replace(", ", " ,\t")).replace(
        "\n*", "\n\n** c\n*"
    )
    result = refined(tmp_path, "\ufeff" + untidy.replace("\n", "\r\n"))
    assert result.count("\n") == result.count("\r\n")
    assert Reading(result).cards == Reading(refined(tmp_path, text)).cards


@pytest.mark.parametrize("order", [1, 2])
def test_a_loaded_line_inside_a_face_or_a_plate_stays_with_its_numbers(tmp_path, dimension, order):
    grid = Grid(dimension, 4, order)
    end = grid.nodes_where(lambda p: (p[0] == 0.5) & ((p[-1] == 1) | (dimension == 2)))[::-1]
    text = f"{grid.text()}*NSET, NSET=end, UNSORTED\n{lines(end)}*STEP\n*CLOAD\nend, 1, 5.\n*END STEP\n"
    deck, before = Reading(refined(tmp_path, text, SIZES[dimension])), Reading(text)
    assert [int(node) for row in deck.rows("*NSET, NSET=end, UNSORTED") for node in row] == end.tolist()
    assert all((deck.nodes[node] == before.nodes[node]).all() for node in end)
    assert set(end) <= {node for row in deck.elements.values() for node in row}


def test_a_face_that_is_fixed_node_by_node_gets_no_free_nodes(tmp_path, dimension):
    grid = Grid(dimension)
    fixed = grid.nodes_where(lambda p: p[0] == 0)
    deck = Reading(refined(tmp_path, grid.text() + "*BOUNDARY\n" + lines([n, 1, 3] for n in fixed), 0.16))
    assert deck.nodes_where(lambda p: p[0] == 0) == sorted(int(row[0]) for row in deck.rows("*BOUNDARY"))


def test_a_set_on_two_faces_does_not_spread_to_the_corner_of_a_third(tmp_path):
    grid = Grid(3, 2)

    def on_them(p):
        return (p[0] == 0) | (p[1] == 1)

    deck = Reading(
        refined(tmp_path, f"{grid.text()}*NSET, NSET=two\n{lines(grid.nodes_where(on_them))}", 0.16)
    )
    assert deck.members("NSET", "two") == deck.nodes_where(on_them)


@pytest.mark.parametrize("order", [1, 2])
def test_a_set_along_a_line_grows_with_it_and_one_of_points_does_not(tmp_path, order):
    grid = Grid(3, 4, order)
    tests = {
        "rim": lambda p: (p[2] == 0) & ((p[0] % 1 == 0) | (p[1] % 1 == 0)),
        "across": lambda p: (p[0] == 0.5) & (p[2] == 1),
    }
    text = "".join(f"*NSET, NSET={name}\n{lines(grid.nodes_where(test))}" for name, test in tests.items())
    points = [grid.node_at(0, y, 1) for y in (0.25, 0.5, 0.75)]
    deck = Reading(refined(tmp_path, f"{grid.text()}{text}*NSET, NSET=points\n{lines(points)}", 0.14))
    for name, test in tests.items():
        assert deck.members("NSET", name) == deck.nodes_where(test)
        assert len(deck.members("NSET", name)) > len(grid.nodes_where(test))
    assert deck.members("NSET", "points") == points


def test_a_set_of_a_region_and_a_far_node_does_not_freeze_the_region(tmp_path):
    grid = Grid(2)
    warm = grid.nodes_where(lambda p: (p[0] <= 0.5) | (p.sum(axis=0) == 2))
    deck = Reading(refined(tmp_path, f"{grid.text()}*NSET, NSET=warm\n{lines(warm)}"))
    assert deck.members("NSET", "warm") == deck.nodes_where(lambda p: p[0] <= 0.5 or p.sum() == 2)
    assert len(deck.members("NSET", "warm")) > 3 * len(warm)


def test_inner_surfaces_keep_their_sides(tmp_path, dimension):
    grid = Grid(dimension)
    halves = {"a": grid.elements_where(lambda p: p[0] < 0.5), "b": grid.elements_where(lambda p: p[0] > 0.5)}
    text = grid.text() + "".join(
        f"*SURFACE, NAME={name}\n" + grid.listed_sides(lambda p: p[0] == 0.5, "{}, S{}", among)
        for name, among in halves.items()
    )
    deck = Reading(refined(tmp_path, text, SIZES[dimension]))
    for name, sign in (("a", 1), ("b", -1)):
        np.testing.assert_allclose(
            deck.resultant(f"*SURFACE, NAME={name}"), sign * along(0, dimension), atol=1e-12
        )


def test_loads_that_are_given_twice_still_add_up(tmp_path):
    grid = Grid(2)
    sides = grid.sides_where(lambda p: p[0] == 1)
    text = f"{grid.text()}*ELSET, ELSET=edge\n{lines(element for element, _ in sides)}"
    text += f"*DLOAD\nedge, P{sides[0][1]}, 1.\n"
    deck = Reading(refined(tmp_path, text + 2 * grid.listed_sides(lambda p: p[0] == 1, "{}, P{}, 1.")))
    np.testing.assert_allclose(deck.resultant("*DLOAD"), [3, 0], atol=1e-12)


def test_data_and_meshes_in_other_files_are_written_into_the_new_deck(tmp_path):
    grid = Grid(2)
    (tmp_path / "mesh.inp").write_text(grid.text())
    (tmp_path / "loads.txt").write_text(grid.listed_sides(lambda p: p[0] == 1, "{}, P{}, 3."))
    mesh = from_text(tmp_path, "a.inp", "*INCLUDE, INPUT=mesh.inp\n*DLOAD, INPUT=loads.txt, OP=NEW\n")
    with pytest.warns(planish.io.FormatWarning, match="included files are written into this one"):
        write(tmp_path / "b.inp", planish.adapt(mesh, 0.1, device="cpu"))
    deck = Reading((tmp_path / "b.inp").read_text())
    np.testing.assert_allclose(deck.resultant("*DLOAD, OP=NEW"), [3, 0], atol=1e-12)


def test_elements_that_are_named_singly_stay_with_their_numbers(tmp_path, dimension):
    grid = Grid(dimension)
    element, (a, b) = grid.elements[13], grid.nodes[[7, 12]]
    text = (
        f"{grid.text()}*NODE\n1, {'5., ' * dimension}\n"
        f"*ELEMENT, TYPE=SPRINGA, ELSET=springs\n2, {a}, 1\n3, {b}, 1\n"
        f"*ELSET, ELSET=some\n3, {element}\n*INITIAL CONDITIONS, TYPE=STRESS\n{element}, 1, 5.\n"
        "*BOUNDARY\n4, 1\n"  # which is not defined
    )
    deck, before = Reading(refined(tmp_path, text, SIZES[dimension])), Reading(text)
    for number in (2, 3, element):
        assert deck.elements[number] == before.elements[number]
        assert all((deck.nodes[node] == before.nodes[node]).all() for node in deck.elements[number])
    assert deck.members("ELSET", "some") == [3, element] and 4 not in deck.nodes


def test_a_surface_keeps_the_sides_of_other_cells(tmp_path):
    grid = Grid(2)
    a, b = grid.node_at(1, 0.75), grid.node_at(1, 1)
    text = f"{grid.text()}*NODE\n1, 2., 0.75\n2, 2., 1.\n*ELEMENT, TYPE=CPS4R\n7, {a}, 1, 2, {b}\n"
    text += "*SURFACE, NAME=top\n7, S3\n"
    deck = Reading(refined(tmp_path, text + grid.listed_sides(lambda p: p[1] == 1, "{}, S{}")))
    [(quad, *nodes)], rows = deck.rows("*ELEMENT, TYPE=CPS4R"), deck.rows("*SURFACE")
    assert [deck.nodes[int(node)].tolist() for node in nodes] == [[1, 0.75], [2, 0.75], [2, 1], [1, 1]]
    rows.remove([quad, "S3"])
    np.testing.assert_allclose(sum(deck.outward(*row) for row in rows), [0, 1], atol=1e-12)


def test_a_deck_of_hexahedra_can_be_cut_and_adapted(tmp_path):
    nodes = lines([n + 1, n // 4, n // 2 % 2, n % 2] for n in range(12))
    elements = "1, 1, 5, 7, 3, 2, 6, 8, 4\n2, 5, 9, 11, 7, 6, 10, 12, 8\n"
    text = f"*NODE, NSET=all\n{nodes}*ELEMENT, TYPE=C3D8RH, ELSET=all\n{elements}"
    text += "*NSET, NSET=left\n1, 2, 3, 4\n"
    mesh = from_text(tmp_path, "a.inp", text + "*DLOAD\n2, P4, 3.\nall, P2, 1.\n").to_simplices()
    deck = Reading(saved(tmp_path, planish.adapt(mesh, 0.3, device="cpu"), "b.inp").read_text())
    assert len(deck.rows("*ELEMENT, TYPE=C3D4H")) == len(deck.elements) > 200
    assert deck.members("NSET", "left") == deck.nodes_where(lambda p: p[0] == 0)
    np.testing.assert_allclose(deck.resultant("*DLOAD"), [3, 0, 2], atol=1e-12)


@pytest.mark.parametrize(("label", "first"), [("E", 1), ("S", 3)])
def test_shells_have_faces_and_edges(tmp_path, label, first):
    grid = Grid(2)
    edge = "".join(
        f"{number}, {label}{side - 1 + first}\n" for number, side in grid.sides_where(lambda p: p[0] == 1)
    )
    pressed = lines([n, "P", 2.0] for n in grid.elements_where(lambda p: p[0] < 0.25))
    text = f"{grid.text().replace('CPS3', 'S3')}*SURFACE, NAME=edge\n{edge}"
    text += f"*SURFACE, NAME=top\nall, S2\n*DLOAD\n{pressed}"
    deck = Reading(refined(tmp_path, text))
    sides = [(number, f"S{int(side[1]) - first + 1}") for number, side in deck.rows("*SURFACE, NAME=edge")]
    np.testing.assert_allclose(sum(deck.outward(*side) for side in sides), [1, 0], atol=1e-12)
    assert deck.rows("*SURFACE, NAME=top") == [["ALL", "S2"]]
    assert deck.size(number for number, *_ in deck.rows("*DLOAD")) == pytest.approx(0.25)


def assembly(grid):
    """As Abaqus/CAE writes it: two parts with the same numbers, of which one is placed twice."""
    text = "".join(f"*Part, name={name}\n{grid.text()}*End Part\n" for name in ("Plate", "Tool"))
    text += "*Assembly, name=Assembly\n"
    for instance, part in (("P-1", "Plate"), ("P-2", "Plate"), ('"T 1"', "Tool")):
        text += f"*Instance, name={instance}, part={part}\n2., 0., 0.\n*End Instance\n"
    text += "*Node\n1, 9., 9.\n*Node\n2, 8., 8.\n*Nset, nset=_Pick, internal\n1,\n"
    for instance, axis in (("P-1", 0), ("P-2", 1), ('"T 1"', 1)):
        nodes = grid.nodes_where(lambda p, axis=axis: p[axis] == 0)
        cells = [element for element, _ in grid.sides_where(lambda p, axis=axis: p[axis] == 0)]
        text += f"*Nset, nset=Held, instance={instance}\n{lines(nodes)}"
        text += f"*Elset, elset=Held, instance={instance}\n{lines(cells)}"
    sides = grid.sides_where(lambda p: p[0] == 1)
    text += f'*Elset, elset=_End_S, internal, instance="T 1"\n{lines(element for element, _ in sides)}'
    text += f"*Surface, type=ELEMENT, name=End\n_End_S, S{sides[0][1]}\n*End Assembly\n*Step\n"
    text += "*Boundary\nHeld, 1\n"
    return text + f"*Dsload\nEnd, P, 1.\n*Cload\nP-2.{grid.node_at(0.5, 0.5)}, 1, 1.\n*End Step\n"


def test_parts_and_instances_keep_their_own_numbers_and_sets(tmp_path):
    grid = Grid(2)
    mesh = from_text(tmp_path, "a.inp", assembly(grid))
    assert len(np.unique(mesh.cell_data["abaqus:sets"])) == 2  # the cells along a face are no material
    text = saved(tmp_path, planish.adapt(mesh, 0.1, device="cpu"), "b.inp").read_text()
    plate, tool, rest = re.split(r"\*End Part\n", text)
    parts = {"P-1": Reading(plate), "P-2": Reading(plate), '"T 1"': Reading(tool)}
    whole = Reading(rest)
    assert whole.nodes.keys() == {1, 2} and whole.rows("*NSET, NSET=_Pick, INTERNAL") == [["1"]]
    for (instance, part), axis in zip(parts.items(), (0, 1, 1), strict=True):
        nodes = part.nodes_where(lambda p, axis=axis: p[axis] == 0)
        assert whole.members("NSET", f"Held, INSTANCE={instance}") == nodes and len(nodes) > 5
        cells = [number for number, row in part.elements.items() if len(set(row) & set(nodes)) == 2]
        assert whole.members("ELSET", f"Held, INSTANCE={instance}") == sorted(cells)
    sides = [(field.removeprefix('"T 1".'), side) for field, side in whole.rows("*SURFACE")]
    np.testing.assert_allclose(sum(parts['"T 1"'].outward(*side) for side in sides), [1, 0], atol=1e-12)
    assert parts["P-2"].nodes[grid.node_at(0.5, 0.5)].tolist() == [0.5, 0.5]
    assert len(read(tmp_path / "b.inp").vertices_of("End")) == len(sides) + 1


@pytest.mark.filterwarnings("ignore::planish.io.FormatWarning")
@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ("*Matrix Assemble, name=k", r"\*Matrix Assemble on line 60 of 'a.inp' cannot be carried"),
        ("*RESTART, READ", r"\*RESTART on line 60 of 'a.inp' cannot be carried"),
        ("*INCLUDE, INPUT=more.inp", r"\*Crack on line 2 of 'more.inp' cannot be carried"),
        ("*TEMPERATURE, FILE=heat.frd", r"\*TEMPERATURE on line 60 of 'a.inp' takes values by number"),
        (
            "*CLOAD\nall, 1, 1.",
            r"every node is named or loaded on its own, most of all by \*CLOAD on line 60",
        ),
    ],
)
def test_what_cannot_be_carried_is_refused_by_its_keyword_and_line(tmp_path, card, cause):
    (tmp_path / "more.inp").write_text("*END\n*Crack\n")
    mesh = from_text(tmp_path, "a.inp", f"{Grid(2).text()}{card}\n")
    for verb in (planish.improve, lambda mesh: planish.adapt(mesh, 0.1)):
        with pytest.raises(PlanishError, match=cause):
            verb(mesh)


def test_a_mesh_that_has_lost_what_the_deck_needs_is_refused(tmp_path):
    mesh = remeshed(from_text(tmp_path, "a.inp", whole_job(Grid(2))))
    with pytest.raises(PlanishError, match=r"\*CLOAD on line \d+ of 'a.inp' depends on node 151,"):
        write(tmp_path / "b.inp", dataclasses.replace(mesh, pinned=None, required=None))
    with pytest.raises(PlanishError, match=r"the group 'right' of \*SURFACE on line \d+"):
        write(
            tmp_path / "b.inp",
            dataclasses.replace(mesh, groups=[g for g in mesh.groups if g.name != "right"]),
        )


def test_a_group_that_is_added_becomes_a_set_of_its_own(tmp_path):
    mesh = from_text(tmp_path, "a.inp", whole_job(Grid(2)))
    mesh.cell_data["part"] = (mesh.points[mesh.cells, 1].mean(axis=1) < 0.25).astype(np.int32)
    mesh.groups += (Group("Steel", 2, 99, "part", (1,)),)
    deck = Reading(saved(tmp_path, mesh, "b.inp").read_text())
    assert [deck.size(deck.members("ELSET", name)) for name in ("steel", "steel_2")] == pytest.approx(
        [0.5, 0.25]
    )


def test_tagged_faces_of_other_formats_become_surfaces(tmp_path, dimension):
    mesh = box(dimension)
    deck = Reading(saved(tmp_path, mesh, "a.inp").read_text())
    np.testing.assert_allclose(deck.resultant("*SURFACE, NAME=inlet"), -along(0, dimension))
    assert deck.members("NSET", "outlet") == deck.nodes_where(lambda p: p[0] == 1)
    assert [group.name for group in read(tmp_path / "a.inp").groups if group.dimension == dimension - 1] == [
        "inlet",
        "outlet",
    ]


def test_tagged_faces_of_prisms_are_in_the_surface_too(tmp_path):
    points = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [0, 1, 1], [0, 0, 2]]
    prism = Block("wedge", np.array([[0, 1, 2, 3, 4, 5]]), None, {})
    wall = Block("quad", np.array([[0, 3, 5, 2]]), np.array([7]), {})
    mesh = planish.Mesh(
        points, [[3, 4, 5, 6]], facets=[[3, 5, 6], [0, 1, 2]], facet_tags=[7, 7], blocks=(prism, wall)
    )
    deck = Reading(saved(tmp_path, mesh, "a.inp").read_text())
    assert deck.rows("*SURFACE, NAME=tag_7") == [["1", "S4"], ["2", "S1"], ["2", "S5"]]


def test_a_change_of_order_changes_the_types_and_keeps_the_sets(tmp_path):
    grid = Grid(3, 2)
    face, line = (grid.nodes_where(test) for test in (lambda p: p[0] == 0, lambda p: p[0] + p[1] == 2))
    text = f"{grid.text().replace('C3D4', 'C3D4H')}*NSET, NSET=face\n{lines(face)}"
    text += f"*NSET, NSET=line\n{lines(line)}"
    raised = saved(tmp_path, from_text(tmp_path, "a.inp", text).with_order(2), "b.inp")
    lowered = saved(tmp_path, read(raised).with_order(1), "c.inp")
    for path, kind in ((raised, "C3D10H"), (lowered, "C3D4H")):
        deck = Reading(path.read_text())
        assert len(deck.rows(f"*ELEMENT, TYPE={kind}")) == len(grid.cells)
        assert deck.members("NSET", "face") == deck.nodes_where(lambda p: p[0] == 0)
        assert deck.members("NSET", "line") == deck.nodes_where(lambda p: p[0] + p[1] == 2)
    for path, order, cause in (
        ("a.inp", 2, "would miss the new mid-side node"),
        ("b.inp", 1, "no longer holds"),
    ):
        mesh = from_text(tmp_path, "d.inp", (tmp_path / path).read_text() + "*CLOAD\nline, 1, 1.\n")
        with pytest.raises(PlanishError, match=rf"\*CLOAD on line \d+ of 'd.inp' depends on node .*{cause}"):
            write(tmp_path / "e.inp", mesh.with_order(order))


@pytest.mark.parametrize("side", range(1, 7))
def test_a_surface_on_a_second_order_hexahedron_follows_its_pieces(tmp_path, side):
    corners = np.array([[x, y, z] for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))])
    edges = [(n + k, n + (k + 1) % 4) for n in (0, 4) for k in range(4)] + [(k, k + 4) for k in range(4)]
    points = np.vstack([corners, corners[edges].mean(axis=1)]) + 5
    text = f"{Grid(3, 1, 2).text()}*NODE\n{lines([str(n), *p] for n, p in enumerate(points, 1))}"
    text += f"*ELEMENT, TYPE=C3D20R\n1, {lines([range(1, 21)])}*SURFACE, NAME=s\n1, S{side}\n"
    mesh = from_text(tmp_path, "a.inp", text)
    outward = np.array([[0, 0, -1], [0, 0, 1], [0, -1, 0], [1, 0, 0], [0, 1, 0], [-1, 0, 0]])[side - 1]
    (face,) = (block.vertices[0] for block in mesh.blocks if block.kind == "quad8")
    own = mesh.points[face]
    np.testing.assert_allclose(own[4:], (own[:4] + np.roll(own[:4], -1, axis=0)) / 2)
    deck = Reading(saved(tmp_path, mesh.with_order(1).to_simplices(), "b.inp").read_text())
    np.testing.assert_allclose(deck.resultant("*SURFACE"), outward, atol=1e-12)


def test_parts_at_the_same_local_coordinates_do_not_cross(tmp_path, device):
    grid = Grid(3, 4)
    centred = grid.points - 0.5
    lengths = np.maximum(np.linalg.norm(centred, axis=1), 1e-9)
    grid.points = centred * (np.abs(centred).max(axis=1) / lengths)[:, None]  # a ball
    text = "".join(f"*Part, name={name}\n{grid.text()}*End Part\n" for name in "AB")
    text += (
        "*Instance, name=A-1, part=A\n*End Instance\n*Instance, name=B-1, part=B\n2, 0, 0\n*End Instance\n"
    )
    result = planish.adapt(from_text(tmp_path, "a.inp", text), 0.15, device=device)
    assert not any("crossed" in note for note in result.summary.notes)
    assert result.summary.deviation > 0 and planish.quality(result, device=device).soundness.crossings == 0


@pytest.mark.parametrize("order", [1, 2])
def test_a_coupled_surface_follows_a_change_of_order(tmp_path, order):
    grid = Grid(3, 2, 3 - order)
    text = (
        f"{grid.text()}*NODE\n1, 2., 0., 0.\n*NSET, NSET=end\n{lines(grid.nodes_where(lambda p: p[0] == 1))}"
    )
    text += f"*SURFACE, NAME=s\n{grid.listed_sides(lambda p: p[0] == 1, '{}, S{}')}"
    text += "*COUPLING, REF NODE=1, SURFACE=s, CONSTRAINT NAME=c\n*KINEMATIC\n1, 3\n"
    deck = Reading(saved(tmp_path, from_text(tmp_path, "a.inp", text).with_order(order), "b.inp").read_text())
    np.testing.assert_allclose(deck.resultant("*SURFACE"), [1, 0, 0], atol=1e-12)
    assert deck.members("NSET", "end") == deck.nodes_where(lambda p: p[0] == 1)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("dimension", [2, 3])
def test_a_new_deck_has_positive_cells_unless_they_are_tangled(tmp_path, dimension, order):
    mesh = box(dimension)
    mesh.cells[::3, :2] = mesh.cells[::3, 1::-1]
    back = read(path := saved(tmp_path, mesh.with_order(order), "a.inp"))
    assert (np.linalg.det(np.diff(back.points[back.cells], axis=1)) > 0).all()
    outward = Reading(path.read_text()).resultant("*SURFACE, NAME=outlet")
    np.testing.assert_allclose(outward, along(0, dimension), atol=1e-12)
    assert np.array_equal(back.points, back.with_order(1).with_order(order).points)
    mesh.points[len(mesh.points) // 2] += 0.7
    assert np.array_equal(read(saved(tmp_path, mesh, "b.inp")).cells, mesh.cells)
