"""Decks of a unit square or cube, and a plain reading of their text that owes nothing to planish's."""

import itertools

import numpy as np
from format_samples import box

# As in CalculiX's manual, by the number of corners.
FACES = {3: [(1, 2), (2, 3), (3, 1)], 4: [(1, 2, 3), (1, 4, 2), (2, 4, 3), (3, 4, 1)]}
EDGES = [(0, 1), (1, 2), (2, 0), (0, 3), (1, 3), (2, 3)]
TYPES = {3: "CPS3", 6: "CPS6", 4: "C3D4", 10: "C3D10"}
STEEL = "*MATERIAL, NAME=steel\n*ELASTIC\n210000., 0.3\n"


def lines(rows):
    return "".join(", ".join(map(str, np.atleast_1d(row))) + "\n" for row in rows)


class Grid:
    """Nodes are numbered from `first` in steps of 3, and elements from there in steps of 2."""

    def __init__(self, dimension, divisions=4, order=1, first=100, shift=0.0):
        mesh = box(dimension, divisions)
        self.points, self.cells, self.corners = mesh.points + shift, mesh.cells, dimension + 1
        if order == 2:
            ends = np.sort(mesh.cells[:, EDGES[: 3 * dimension - 3]], axis=2)
            edges, which = np.unique(ends.reshape(-1, 2), axis=0, return_inverse=True)
            self.cells = np.hstack([mesh.cells, len(mesh.points) + which.reshape(len(ends), -1)])
            self.points = np.vstack([self.points, self.points[edges].mean(axis=1)])
        self.nodes = first + 3 * np.arange(len(self.points))
        self.elements = first + 2 * np.arange(len(self.cells))

    def text(self, name="all"):
        nodes = lines(
            [number, *point] for number, point in zip(self.nodes.astype(str), self.points, strict=True)
        )
        elements = lines(np.column_stack([self.elements, self.nodes[self.cells]]))
        kind = TYPES[self.cells.shape[1]]
        return f"*NODE, NSET={name}\n{nodes}*ELEMENT, TYPE={kind}, ELSET={name}\n{elements}"

    def nodes_where(self, test):
        return self.nodes[test(self.points.T)]

    def node_at(self, *place):
        return int(self.nodes[np.isclose(self.points, place[: self.points.shape[1]]).all(axis=1)][0])

    def elements_where(self, test):
        return self.elements[test(self.points[self.cells].mean(axis=1).T)]

    def sides_where(self, test, among=None):
        """Pairs of an element and the number of its side."""
        inside = test(self.points.T)
        return [
            (int(element), side)
            for element, row in zip(self.elements, self.cells, strict=True)
            for side, face in enumerate(FACES[self.corners], 1)
            if inside[row[np.array(face) - 1]].all() and (among is None or element in among)
        ]

    def listed_sides(self, test, pattern, among=None):
        return "".join(pattern.format(*side) + "\n" for side in self.sides_where(test, among))


class Reading:
    """Of a deck with one numbering."""

    def __init__(self, text):
        self.cards = []
        for line in text.upper().splitlines():
            fields = [field.strip() for field in line.split(",") if field.strip()]
            if line.startswith("*") and not line.startswith("**"):
                self.cards.append((", ".join(fields), []))
            elif fields and not line.startswith("**"):
                self.cards[-1][1].append(fields)
        self.nodes = {int(row[0]): np.array(row[1:], float) for row in self.rows("*NODE")}
        self.elements = {int(row[0]): list(map(int, row[1:])) for row in self.rows("*ELEMENT")}
        assert (len(self.nodes), len(self.elements)) == (len(self.rows("*NODE")), len(self.rows("*ELEMENT")))
        self.corners = len(next(iter(self.nodes.values()))) + 1

    def rows(self, head):
        """Of the cards that start with this keyword and these settings."""
        return [row for own, rows in self.cards if f"{own},".startswith(f"{head.upper()},") for row in rows]

    def members(self, keyword, name):
        return sorted(map(int, itertools.chain(*self.rows(f"*{keyword}, {keyword}={name}"))))

    def nodes_where(self, test):
        return sorted(number for number, point in self.nodes.items() if test(point))

    def corners_of(self, element):
        return np.array([self.nodes[node] for node in self.elements[int(element)][: self.corners]])

    def face(self, element, label):
        return self.corners_of(element)[np.array(FACES[self.corners][int(label[1]) - 1]) - 1]

    def outward(self, element, label):
        """The side's normal, as long as the side is large."""
        a, b, *c = self.face(element, label)
        return -0.5 * np.cross(b - a, c[0] - a) if c else np.array([b[1] - a[1], a[0] - b[0]])

    def resultant(self, head):
        """The sum of the normals of a card's sides, each times its value if it has one."""
        return sum(self.outward(*row[:2]) * float([*row, 1][2]) for row in self.rows(head))

    def size(self, elements):
        spokes = np.array([corners[1:] - corners[0] for corners in map(self.corners_of, elements)])
        return np.linalg.det(spokes).sum() / (2 if self.corners == 3 else 6)


def _records(ids, rows, floats):
    if floats:
        return b"".join(
            np.int32(n).tobytes() + row.astype(floats).tobytes() for n, row in zip(ids, rows, strict=False)
        )
    text = ""
    for number, row in zip(ids, rows, strict=False):
        for start in range(0, len(row), 6):
            text += (
                (" -2" + " " * 10 if start else f" -1{number:10}")
                + "".join(f"{x:12.5E}" for x in row[start : start + 6])
                + "\n"
            )
    return f"{text} -3\n".encode()


def results(ids, points, *increments, prisms=(), binary=False):
    """A .frd file. Each increment has fields by name, which may have rows for the first nodes only."""
    data = f"    1C\n    1UUSER\n    2C{len(ids):30}{1 + 2 * binary:38}\n".encode()
    data += _records(ids, points, binary and "<f8") + f"    3C{len(prisms):30}{1 + binary:38}\n".encode()
    for number, *nodes in prisms:
        text = f" -1{number:10}    2    0    1\n -2{''.join(f'{node:10}' for node in nodes)}\n"
        data += np.array([number, 2, 0, 1, *nodes], "<i4").tobytes() if binary else text.encode()
    data += b" -3\n" * (not binary)
    for step, fields in enumerate(increments, 1):
        for name, rows in fields.items():
            parts = [f" -5  C{n:<7}    1    1    0    0\n" for n in range(rows.shape[1])]
            parts += [" -5  ALL         1    2    0    0    1ALL\n"] * (name == "DISP")
            data += f"    1PSTEP{1:26}{1:12}{step:12}\n".encode()
            head = f"  100CL{100 + step:5}{step:12.9f}{len(rows):12}{0:22}{step:5}"
            data += f"{head}{1 + binary:12}\n -4  {name:9}{len(parts):5}    1\n{''.join(parts)}".encode()
            data += _records(ids, rows, binary and "<f4")
    return data + b" 9999\n"


def write_job(folder, order=1):
    """Its stress changes across a thin band, which a Hessian would line with stretched cells."""
    grid = Grid(2, 8, order)
    stress = np.outer(np.tanh(10 * (grid.points[:, 0] - 0.5)), np.ones(6))
    (folder / "job.inp").write_text(grid.text() + "*STEP\n*STATIC\n*END STEP\n")
    points = np.column_stack([grid.points, np.zeros(len(stress))])
    (folder / "job.frd").write_bytes(results(grid.nodes, points, {"STRESS": stress}))
