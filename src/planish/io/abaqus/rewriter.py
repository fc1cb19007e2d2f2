"""The text of a deck for a new mesh, and of a mesh that never was a deck."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from planish.errors import PlanishError
from planish.io import render
from planish.io.abaqus import layout as plan
from planish.io.abaqus.cards import LINE3_ORDER, is_shell
from planish.io.abaqus.layout import Item, Key, Layout, quoted
from planish.io.abaqus.model import SCOPE
from planish.io.abaqus.numbering import Numbers
from planish.io.abaqus.sides import SURFACE_LABEL, Label, corners_of, sides_at
from planish.io.abaqus.tractions import SHARES, Face
from planish.io.naming import distinct_names, named_groups
from planish.io.ragged import partition
from planish.io.source import Job
from planish.mesh.blocks import MID_EDGES, Block, dimension_of, joined
from planish.mesh.members import Members, ascending, held_vertices
from planish.mesh.mesh import Group

_FIELD_WIDTH = 20  # Abaqus and CalculiX read no more of a number
_PER_LINE = 16
_NODES_AT_ONCE = 1 << 16
_LONGEST_NAME = 80
_NONE = np.empty(0, np.int64)


def coordinates(points: np.ndarray) -> list[bytes]:
    words = [w if len(w) <= _FIELD_WIDTH else _shortened(w) for w in map(repr, points.ravel().tolist())]
    line = ", ".join(["%s"] * points.shape[1]) + "\n"
    return (line * len(points) % tuple(words)).encode().split(b"\n")[:-1]


def _shortened(word: str) -> str:
    value = float(word)
    exponent = f"e{int(f'{value:.12e}'.partition('e')[2])}"
    digits = _FIELD_WIDTH - len(exponent) - 2 - (value < 0)
    mantissa, _, power = f"{value:.{digits}e}".partition("e")
    return f"{mantissa}e{int(power)}" if len(f"e{int(power)}") <= len(exponent) else f"{value:.{digits - 2}e}"


def _element_lines(table: np.ndarray) -> Iterator[bytes]:
    if table.shape[1] <= _PER_LINE:
        return render.table(table, separator=",")
    rest = ",".join(["%d"] * (table.shape[1] - _PER_LINE))
    return render.table(table, pattern="%d," * _PER_LINE + f"\n{rest}\n")


def _set(head: bytes, ids: np.ndarray) -> Iterator[bytes]:
    yield head
    if len(ids):
        ends = np.append(np.arange(_PER_LINE, len(ids), _PER_LINE), len(ids))
        yield from render.ragged(ids % SCOPE, ends, ",")


def _literal(text: str) -> str:
    return text.replace("%", "%%")


def _side_lines(sides: np.ndarray, before: str, label: Label, after: str) -> Iterator[bytes]:
    sides = np.unique(sides[sides[:, 0] > 0], axis=0)
    pattern = f"{_literal(before)}%d, {label.before}%d{label.after}{_literal(after)}\n"
    return render.table(sides[:, 0] % SCOPE, sides[:, 1] + label.first, pattern=pattern)


def _lacking(card: str, what: str, attribute: str) -> PlanishError:
    return PlanishError(
        f"{what} of {card} is no longer in `mesh.{attribute}`; "
        "put it back, or set `mesh.source` to None to write the mesh alone"
    )


class Rewriter:
    def __init__(self, job: Job) -> None:
        mesh, self._job = job.mesh, job
        self._layout: Layout | None = job.source.layout
        self._numbers = Numbers(mesh, job.blocks, self._layout)
        self._members = Members([*job.blocks, held_vertices(mesh.point_data, mesh.pinned, mesh.required)])
        self._groups: dict[Key, list[Group]] = {}
        for group in mesh.groups:
            key = self._layout.key_of(group) if self._layout else (group.name, group.tag)
            self._groups.setdefault(key, []).append(group)

    def _vertices(self, groups: Iterable[Group]) -> np.ndarray:
        mesh = self._job.mesh
        vertices = self._members.vertices(groups, len(mesh.points))
        if not self._numbers.is_raised or mesh.mid_nodes is None or mesh.required is None:
            return vertices
        # A set along a line has only its required nodes, and now needs those between them.
        on_line = np.isin(mesh.cells, np.intersect1d(vertices, mesh.required))
        between = on_line[:, MID_EDGES[: mesh.mid_nodes.shape[1]]].all(axis=2)
        return np.union1d(vertices, mesh.mid_nodes[between])

    def _element_ids(self, groups: Iterable[Group]) -> np.ndarray:
        ids = self._numbers.elements
        found = joined([_NONE, *(ids[n][rows] for group in groups for n, rows in self._members.of(group))])
        return found[found > 0]

    @cached_property
    def _sides(self) -> dict[int, np.ndarray]:
        """By the number of a block of facets, what `sides_at` gives for it."""
        job, numbered = self._job, zip(self._job.blocks, self._numbers.elements, strict=True)
        cells, ids = zip(
            *((block, own) for block, own in numbered if dimension_of(block) == job.top), strict=True
        )
        return {
            number: sides_at(corners_of(block), cells, ids, len(job.mesh.points))
            for number, block in enumerate(job.blocks)
            if dimension_of(block) == job.top - 1
        }

    def _sides_of(self, groups: Iterable[Group], behind: bool = True) -> np.ndarray:
        facets = (pair for g in groups if g.dimension == self._job.top - 1 for pair in self._members.of(g))
        return joined([_NONE.reshape(0, 2), *(self._sides[n][rows, int(not behind)] for n, rows in facets)])

    @cached_property
    def _by_scope(self) -> dict[int, np.ndarray]:
        vertices = np.arange(len(ids := self._numbers.nodes))
        return {scope: vertices[rows] for scope, rows in partition(ids - ids % SCOPE)}

    def vertex_order(self, layout: Layout) -> np.ndarray:
        """The vertices as the deck lists them, which is part by part."""
        items = (item for card in layout.deck.cards for item in layout.plan.get(card.line, ()))
        return joined([self._by_scope.get(i.scope, _NONE) for i in items if isinstance(i, plan.NodeTable)])

    def _nodes(self, scope: int) -> Iterator[bytes]:
        ids, points, own = self._numbers.nodes, self._job.mesh.points, self._by_scope.get(scope, _NONE)
        yield b"*NODE\n"
        for start in range(0, len(own), _NODES_AT_ONCE):
            rows = own[start : start + _NODES_AT_ONCE]
            lines = zip((ids[rows] - scope).tolist(), coordinates(points[rows]), strict=True)
            yield b"".join(b"%d, %s\n" % pair for pair in lines)

    def _elements(self, scope: int) -> Iterator[bytes]:
        numbers = self._numbers
        for block, runs, ids in zip(self._job.blocks, numbers.runs, numbers.elements, strict=True):
            vertices = block.vertices[:, LINE3_ORDER] if block.kind == "line3" else block.vertices
            for run in runs:
                if run.scope == scope:
                    yield render.encode(f"*ELEMENT, TYPE={run.type}\n")
                    table = np.column_stack([ids[run.rows], numbers.nodes[vertices[run.rows]]])
                    yield from _element_lines(table - scope if scope else table)
        yield from self._new_groups(scope)

    @cached_property
    def _unplanned(self) -> dict[str, dict[str, list[Group]]]:
        """The groups that no card of the deck stands for, by keyword and name."""
        job, layout = self._job, self._layout
        keys = (
            layout.keys | {new for new, old in layout.retagged.items() if old in layout.keys}
            if layout
            else ()
        )
        planned = {(name or f"tag_{tag}", tag) for name, tag in keys}
        written = {
            dimension_of(block) for block, runs in zip(job.blocks, self._numbers.runs, strict=True) if runs
        }
        # The two solvers name the edges of shells differently.
        has_sides = job.top == 3 or not any(is_shell(run.type) for run in self._numbers.runs[0])
        found: dict[str, dict[Key, list[Group]]] = {"ELSET": {}, "NSET": {}, "SURFACE": {}}
        for dimension in range(3, -1, -1):
            for group in named_groups(job, dimension):
                if (key := (group.name, group.tag)) not in planned and key != ("tag_0", 0):
                    keywords = ["ELSET" if dimension in written and not group.nodal else "NSET"]
                    keywords += ["SURFACE"] * (dimension == job.top - 1 and has_sides and not group.nodal)
                    for keyword in keywords:
                        found[keyword].setdefault(key, []).append(group)
        found["NSET"], named = self._once_each(found["NSET"]), {}
        for keyword, groups in found.items():
            taken = sorted(self._taken(keyword))
            names = distinct_names(
                [*taken, *(render.one_line(name, ',"*=')[:_LONGEST_NAME] for name, _ in groups)]
            )
            named[keyword] = dict(zip(names[len(taken) :], groups.values(), strict=True))
        return named

    def _once_each(self, sets: dict[Key, list[Group]]) -> dict[Key, list[Group]]:
        """A true node set has the first claim to its name, and facets on the same nodes need no other."""
        nodal = {key[0]: own for key, own in sets.items() if any(group.nodal for group in own)}
        later = {key: own for key, own in sets.items() if nodal.get(key[0], own) is not own}
        return {key: own for key, own in sets.items() if key not in later} | {
            key: own
            for key, own in later.items()
            if not np.array_equal(self._vertices(own), self._vertices(nodal[key[0]]))
        }

    def _taken(self, keyword: str) -> set[str]:
        """The names that the deck still gives to sets or surfaces of its own."""
        cards = self._layout.deck.cards if self._layout else []
        if keyword == "SURFACE":
            return {card.options.get("NAME", "").upper() for card in cards if card.keyword == keyword}
        names = {card.options.get(keyword, "").upper() for card in cards}
        return names & {
            name.upper() for name, tag in self._groups if self._layout and (name, tag) in self._layout.keys
        }

    def _new_groups(self, scope: int) -> Iterator[bytes]:
        def within(ids: np.ndarray) -> np.ndarray:
            return ids // SCOPE == scope // SCOPE

        for keyword, named in self._unplanned.items():
            for name, groups in named.items():
                if keyword == "SURFACE":
                    sides = self._sides_of(groups)
                    if len(sides := sides[within(sides[:, 0]) & (sides[:, 0] > 0)]):
                        yield render.encode(f"*SURFACE, NAME={quoted(name)}, TYPE=ELEMENT\n")
                        yield from _side_lines(sides, "", SURFACE_LABEL, "")
                    continue
                ids = self._ids(keyword, groups)
                yield from _set(render.encode(f"*{keyword}, {keyword}={quoted(name)}\n"), ids[within(ids)])

    def _ids(self, keyword: str, groups: list[Group]) -> np.ndarray:
        return self._numbers.nodes[self._vertices(groups)] if keyword == "NSET" else self._element_ids(groups)

    def _loaded(self, key: Key) -> Block | None:
        """The facets of a group, if they are all of one kind that can take a traction."""
        job, groups = self._job, self._groups.get(key, [])
        found = [pair for g in groups if g.dimension == job.top - 1 for pair in self._members.of(g)]
        blocks = [Block(job.blocks[n].kind, job.blocks[n].vertices[rows], None, {}) for n, rows in found]
        blocks = [block for block in blocks if len(block.vertices)]
        return blocks[0] if len(blocks) == 1 and blocks[0].kind in SHARES else None

    def _load_lines(self, item: plan.LoadLines, facets: Block) -> Iterator[bytes]:
        face = Face.of(self._job.mesh.points, facets)
        taking = face.shares > 0
        return self._values(face.nodes[taking], face.forces(item.traction)[taking], item.before, item.after)

    def _field_lines(self, name: str, before: str) -> Iterator[bytes]:
        job, values = self._job, self._job.mesh.point_data[name]
        vertices = ascending((block.vertices for block in job.blocks_of(job.top)), len(values))
        return self._values(vertices, values[vertices], before, "")

    def _values(self, vertices: np.ndarray, values: np.ndarray, before: str, after: str) -> Iterator[bytes]:
        pattern = f"{_literal(before)}%d{after}, %.12e\n"  # which fits into _FIELD_WIDTH
        return render.table(self._numbers.nodes[vertices] % SCOPE, values, pattern=pattern)

    def _item(self, item: Item) -> Iterable[bytes]:
        match item:
            case plan.NodeTable(scope):
                return self._nodes(scope)
            case plan.ElementTables(scope):
                return self._elements(scope)
            case plan.SetList(keyword, head, key, fixed, _) if key in self._groups:
                return _set(head, np.append(self._ids(keyword, self._groups[key]), fixed))
            case plan.SetList(_, head, _, fixed, _) if len(fixed):
                return _set(head, fixed)
            case plan.Lining(head, key, corners):
                inside = np.zeros(len(self._job.mesh.points), bool)
                inside[self._vertices(self._groups.get(key, []))] = True
                along = inside[self._job.mesh.cells].sum(axis=1) >= corners
                return _set(head, self._numbers.elements[0][along])
            case plan.NumberLines(nodal, key, before, after):
                ids = self._ids("NSET" if nodal else "ELSET", self._groups[key])
                return render.table(ids % SCOPE, pattern=f"{_literal(before)}%d{_literal(after)}\n")
            case plan.LoadLines(key) if facets := self._loaded(key):
                return self._load_lines(item, facets)
            case plan.FieldLines(name, before):
                return self._field_lines(name, before)
            case plan.SideLines(key, behind, before, label, after):
                return _side_lines(self._sides_of(self._groups[key], behind), before, label, after)
            case bytes():
                return [item]
        return []

    def check(self) -> None:
        """Raise if the mesh has lost something that the deck needs."""
        if (layout := self._layout) is None:
            return
        for card in layout.deck.cards:
            for item in layout.plan.get(card.line, ()):
                if isinstance(item, plan.FieldLines) and item.name not in self._job.mesh.point_data:
                    raise _lacking(layout.deck.cited(card), f"the field {item.name!r}", "point_data")
                lines = isinstance(item, plan.NumberLines | plan.LoadLines | plan.SideLines)
                needed = lines or (isinstance(item, plan.SetList) and item.needed)
                key = getattr(item, "key", None)
                bare = isinstance(item, plan.LoadLines) and not self._loaded(item.key)
                if needed and key and (bare or key not in self._groups):
                    name = repr(key[0]) if key[0] else f"with the tag {key[1]}"
                    raise _lacking(layout.deck.cited(card), f"the group {name}", "groups")
        _ = self._numbers.nodes, self._numbers.elements

    def mesh_alone(self) -> Iterator[bytes]:
        if any(not ids.all() for ids in self._numbers.elements):
            self._job.warn(
                "facets, edges and corners are not written as elements; those with tags become node sets, "
                "and surfaces too if they are sides of cells"
            )
        yield from self._nodes(0)
        yield from self._elements(0)

    def card(self, text: bytes, items: list[Item]) -> Iterator[bytes]:
        """What takes the place of a card with this text. Its comments follow, as they may head the next."""
        chunks = (chunk for item in items for chunk in self._item(item))
        windows = text.endswith(b"\r\n")
        yield from (re.sub(rb"\r?\n", b"\r\n", chunk) if windows else chunk for chunk in chunks)
        if b"**" in text:
            yield from re.findall(rb"(?m)^[ \t]*\*\*.*\n?", text)
