"""CGNS in HDF5: one unstructured zone, with its boundary conditions and its last solution."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import meshlane
import numpy as np

from planish.errors import PlanishError
from planish.io import render
from planish.io.hdf5 import h5py
from planish.io.naming import distinct_names, tags_for
from planish.io.others.reading import Found, from_neutral
from planish.io.ragged import gather, partition, record_starts
from planish.io.scan import Numbering, decode
from planish.io.source import is_bookkeeping, listed
from planish.mesh.blocks import KINDS, SETS, column, dimension_of, field_names, joined, vertex_numbers
from planish.mesh.mesh import Block, Group, Mesh, from_blocks
from planish.mesh.tagging import Memberships

TYPES = {2: "vertex", 3: "line", 4: "line3", 5: "triangle", 6: "triangle6", 7: "quad", 10: "tetra"}
TYPES |= {11: "tetra10", 12: "pyramid", 14: "wedge", 17: "hexahedron"}
_CODES = {kind: code for code, kind in TYPES.items()}
_MIXED = 20
_NAME_LENGTH = 32  # bytes
_DATA = " data"
_AXES = "CoordinateX", "CoordinateY", "CoordinateZ"
_FACET_LOCATIONS = {1: "EdgeCenter", 2: "FaceCenter"}
_READ = {"Zone_t", "ZoneType_t", "Family_t", "FamilyName_t", "Descriptor_t", "GridCoordinates_t"}
_READ |= {"Elements_t", "ZoneBC_t", "FlowSolution_t"}


def _nodes(parent: Any) -> Iterator[tuple[str, str, Any]]:
    """The label and name of each child, and the child."""
    for name, node in parent.items():
        if not name.startswith(" "):
            yield decode(node.attrs["label"]), name, node


def _children(parent: Any, label: str) -> dict[str, Any]:
    return {name: node for own, name, node in _nodes(parent) if own == label}


def _values(node: Any) -> np.ndarray:
    return np.asarray(node[_DATA]).ravel()


def _text(node: Any) -> str:
    return decode(_values(node).tobytes()).strip("\0 ")


def _setting(parent: Any, label: str, default: str = "") -> str:
    return next(map(_text, _children(parent, label).values()), default)


def _kind(code: int, section: str) -> str:
    if code not in TYPES:
        raise PlanishError(
            f"the section {section!r} has elements of type {code}: polyhedra, or of too high an order; "
            "export linear elements of the standard types"
        )
    return TYPES[code]


def _elements(name: str, section: Any, count: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each kind, with its vertices and its numbers."""
    code, (first, last) = int(_values(section)[0]), _values(section["ElementRange"]).tolist()
    values, what = _values(section["ElementConnectivity"]), f"the section {name!r}"
    if code == _MIXED:
        starts = record_starts(
            values, last - first + 1, lambda at: 1 + KINDS[_kind(values[at], name)].size, what
        )
        for own, rows in partition(values[starts]):
            nodes = gather(values, starts[rows] + 1, KINDS[TYPES[own]].size)
            yield TYPES[own], vertex_numbers(nodes, count, "element", 1), np.arange(first, last + 1)[rows]
    elif len(values) != (last - first + 1) * (size := KINDS[_kind(code, name)].size):
        raise PlanishError(f"{what} declares {last - first + 1} elements, but lists {len(values) / size:g}")
    else:
        vertices = vertex_numbers(values.reshape(-1, size), count, "element", 1)
        yield TYPES[code], vertices, np.arange(first, last + 1)


def _condition_rows(name: str, node: Any, blocks: list[Block], numbering: Numbering) -> np.ndarray:
    """Those of the elements that it lists, or of the facets between the vertices that it lists."""
    key = next(key for key in ("ElementRange", "ElementList", "PointRange", "PointList") if key in node)
    ids, top = _values(node[key]), max(map(dimension_of, blocks))
    if key.endswith("Range"):
        ids = np.arange(ids[0], min(ids[1], ids[0] + sum(block.vertices.size for block in blocks)) + 1)
    if key.startswith("Element") or _setting(node, "GridLocation_t", "Vertex") != "Vertex":
        return numbering.rows(ids, f"the boundary condition {name!r}")
    firsts = np.cumsum([0, *(len(block.vertices) for block in blocks)])
    facets = [(first, b) for first, b in zip(firsts, blocks, strict=False) if dimension_of(b) == top - 1]
    found = [first + np.flatnonzero(np.isin(b.vertices + 1, ids).all(axis=1)) for first, b in facets]
    return joined([firsts[:0], *found])


class _Zone:
    """Its elements in runs of one kind. `members` has the rows of each name, counted through all runs."""

    def __init__(self, zone: Any, count: int) -> None:
        self.zone = zone
        sections = sorted(
            _children(zone, "Elements_t").items(), key=lambda s: _values(s[1]["ElementRange"])[0]
        )
        runs = [(name, node, *run) for name, node in sections for run in _elements(name, node, count)]
        self.titles = [_setting(node, "FamilyName_t", name) for name, node, *_ in runs]
        self.blocks = [Block(kind, vertices, None, {}) for *_, kind, vertices, _ in runs]
        self.ids = [ids for *_, ids in runs]
        self.members: dict[str, list[np.ndarray]] = {}
        self.types: dict[str, str] = {}
        self.unread: list[str] = []

    def add_conditions(self, families: dict[str, Any]) -> None:
        numbering = Numbering(joined(self.ids), "element")
        for parent in _children(self.zone, "ZoneBC_t").values():
            for name, node in _children(parent, "BC_t").items():
                rows = _condition_rows(name, node, self.blocks, numbering)
                if not len(rows) or _children(node, "BCDataSet_t"):
                    self.unread.append(f"the values of the boundary condition {name!r}")
                family = families.get(title := _setting(node, "FamilyName_t", name), {})
                kind = _text(node)
                kind = _setting(family, "FamilyBC_t", "UserDefined") if kind == "FamilySpecified" else kind
                # Gmsh makes a family for each entity, and names its groups in that.
                groups = list(map(_text, _children(family, "FamilyName_t").values())) or [name, title]
                for group in dict.fromkeys(groups):
                    self.members.setdefault(group, []).append(rows)
                    self.types[group] = kind

    def add_cell_fields(self) -> None:
        """They list the cells by rising number."""
        top = max(map(dimension_of, self.blocks))
        runs = [(b, ids) for b, ids in zip(self.blocks, self.ids, strict=True) if dimension_of(b) == top]
        cells = Numbering(np.sort(joined([ids for _, ids in runs])), "element")
        for name, values in _solution(self.zone, "CellCenter", len(cells.ids), self.unread).items():
            for block, ids in runs:
                block.data[name] = values[cells.rows(ids, name)]

    def tagged(self) -> tuple[list[Block], list[Group]]:
        """An element's tag is that of its boundary condition, or else that of its section."""
        ends = np.cumsum(list(map(len, self.ids)))
        rows, free = np.split(np.arange(ends[-1]), ends[:-1]), np.ones(ends[-1], bool)
        for parts in self.members.values():
            free[joined(parts)] = False
        for title, own in zip(self.titles, rows, strict=True):
            if free[own].any():
                self.members.setdefault(title, []).append(own[free[own]])
        labels = Memberships(np.zeros(len(free), np.int32), 1)
        for (name, parts), tag in zip(self.members.items(), tags_for(list(self.members)), strict=True):
            labels.add(name, tag, joined(parts))
        blocks, found = labels.apply(list(zip(self.blocks, rows, strict=True)), SETS)
        groups = [g for g in map(Group._make, found) if g.name != f"tag_{g.tag}" or g.values]
        if not any(group.values for group in groups):  # the tags say it all
            for block in blocks:
                del block.data[SETS]
        return blocks, groups


def _solution(zone: Any, location: str, count: int, unread: list[str]) -> dict[str, np.ndarray]:
    """Of a field that several solutions have, the last."""
    fields = {}
    for title, solution in _children(zone, "FlowSolution_t").items():
        place = _setting(solution, "GridLocation_t", "Vertex")
        for name, node in _children(solution, "DataArray_t").items():
            fits = place == location and node[_DATA].size == count
            if place not in ("Vertex", "CellCenter") or (place == location and (not fits or name in fields)):
                unread.append(f"values of {name!r} before or in {title!r}" if fits else f"the field {name!r}")
            if fits:
                fields[name] = _values(node)
    return fields


def read(path: Path, data: bytes) -> Found:
    if b"ADF Database" in data[:32]:
        raise PlanishError("this CGNS file is stored as ADF; convert it with CGNS's `cgnsconvert -h`")
    with h5py().File(path, "r") as file:
        if "CGNSLibraryVersion" not in file:  # meshlane's own layout
            return from_neutral(meshlane.cgns.read(path))
        bases = _children(file, "CGNSBase_t").values()
        zones = [(base, zone) for base in bases for zone in _children(base, "Zone_t").values()]
        if len(zones) != 1 or _setting(zones[0][1], "ZoneType_t") != "Unstructured":
            raise PlanishError(f"it must have one zone, an unstructured one, and has {len(zones)} in all")
        ((base, zone),) = zones
        if _AXES[0] not in (axes := zone["GridCoordinates"]):
            raise PlanishError("its coordinates are not Cartesian; export it with CoordinateX, Y and Z")
        points = np.column_stack([_values(axes[name]) for name in _AXES if name in axes])
        others = [name for parent in (base, zone) for label, name, _ in _nodes(parent) if label not in _READ]
        others += [name for name in _children(zone, "GridCoordinates_t") if name != "GridCoordinates"]
        found = _Zone(zone, len(points))
        found.unread += [f"the nodes {listed(others)}"] * bool(others)
        found.add_conditions(_children(base, "Family_t"))
        found.add_cell_fields()
        point_data = _solution(zone, "Vertex", len(points), found.unread)
    blocks, groups = found.tagged()
    mesh = from_blocks(points, blocks, point_data=point_data, groups=groups)
    return Found(mesh, list(dict.fromkeys(found.unread)), {"conditions": found.types})


def _label(node: Any, name: str, label: str, kind: str) -> None:
    for key, text, size in (("name", name, _NAME_LENGTH), ("label", label, _NAME_LENGTH), ("type", kind, 2)):
        node.attrs[key] = np.array(render.encode(text), f"S{size + 1}")


def _put(parent: Any, name: str, label: str, values: Any = None) -> Any:
    node = parent.create_group(name, track_order=True)
    node.attrs["flags"] = np.ones(1, np.int32)
    if isinstance(values, str):
        kind, node[_DATA] = "C1", np.frombuffer(render.encode(values), np.int8)
    elif values is None:
        kind = "MT"
    else:
        values = np.asarray(values)
        real, fits = values.dtype.kind == "f", np.array_equal(values, values.clip(-(2**31), 2**31 - 1))
        size = 4 if values.dtype == np.float32 or (fits and not real) else 8
        kind, node[_DATA] = f"{'R' if real else 'I'}{size}", values.astype(f"{'f' if real else 'i'}{size}")
    _label(node, name, label, kind)
    return node


def _names(wanted: list[str], taken: list[str]) -> list[str]:
    """Distinct ones that a node can have. A long one leaves room for the number that tells it apart."""
    plain = [render.one_line(name, "/").strip(" .") or "_" for name in wanted]
    plain = [render.encode(name)[:_NAME_LENGTH].decode(errors="ignore") for name in plain]
    if max(map(len, map(render.encode, names := distinct_names(taken + plain)))) > _NAME_LENGTH:
        names = distinct_names(
            taken + [name.encode()[: _NAME_LENGTH - 8].decode(errors="ignore") for name in plain]
        )
    return names[len(taken) :]


def _columns(name: str, rows: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """An array holds one component, as VelocityX does."""
    table = rows.reshape(len(rows), -1).T
    endings = [""] if len(table) == 1 else "XYZ" if len(table) <= 3 else range(1, len(table) + 1)
    return [(f"{name}{ending}", values) for ending, values in zip(endings, table, strict=False)]


def _put_solution(zone: Any, location: str, fields: dict[str, np.ndarray]) -> None:
    if columns := [
        each for item in fields.items() if not is_bookkeeping(item[0]) for each in _columns(*item)
    ]:
        solution = _put(zone, f"Solution{location}", "FlowSolution_t")
        _put(solution, "GridLocation", "GridLocation_t", location)
        names, arrays = zip(*columns, strict=True)
        for name, rows in zip(_names(list(names), ["GridLocation"]), arrays, strict=True):
            _put(solution, name, "DataArray_t", rows)


def _put_zone(base: Any, mesh: Mesh, blocks: list[Block]) -> None:
    """Each tag gets a section for each kind, and those of facets a boundary condition."""
    top, given = mesh.cells.shape[1] - 1, {(group.dimension, group.tag): group.name for group in mesh.groups}
    blocks = sorted(blocks, key=dimension_of, reverse=True)
    runs = [(b, tag, rows) for b in blocks for tag, rows in partition(column([b], None)[0])]
    runs.sort(key=lambda run: (-dimension_of(run[0]), run[1] * (dimension_of(run[0]) < top)))
    titles = [given.get((dimension_of(block), tag)) or f"tag_{tag}" for block, tag, _ in runs]
    cells = [(block, rows) for block, _, rows in runs if dimension_of(block) == top]
    sizes = [[len(mesh.points)], [sum(len(block.vertices[rows]) for block, rows in cells)], [0]]
    zone = _put(base, "Zone", "Zone_t", sizes)
    _put(zone, "ZoneType", "ZoneType_t", "Unstructured")
    axes, conditions = _put(zone, "GridCoordinates", "GridCoordinates_t"), _put(zone, "ZoneBC", "ZoneBC_t")
    for name, values in zip(_AXES, mesh.points.T, strict=False):
        _put(axes, name, "DataArray_t", values)
    _put_solution(zone, "Vertex", mesh.point_data)
    fields = {
        name: [column([b], name)[0][rows] for b, rows in cells] for name in field_names(b for b, _ in cells)
    }
    _put_solution(zone, "CellCenter", {name: joined(parts) for name, parts in fields.items()})
    done, spans = 0, dict[str, list[int]]()
    for (block, _, rows), title, name in zip(runs, titles, _names(titles, list(zone)), strict=True):
        span = [done + 1, done := done + len(vertices := block.vertices[rows])]
        section = _put(zone, name, "Elements_t", [_CODES[block.kind], 0])
        _put(section, "ElementRange", "IndexRange_t", span)
        _put(section, "ElementConnectivity", "DataArray_t", vertices.ravel() + 1)
        if dimension_of(block) == top - 1:
            spans.setdefault(title, span)[1] = done
        elif name != title:
            _put(section, "FamilyName", "FamilyName_t", title)
    types = mesh.source.layout.get("conditions", {}) if mesh.source and mesh.source.version == "cgns" else {}
    for (title, span), name in zip(spans.items(), _names(list(spans), ["."]), strict=True):
        node = _put(conditions, name, "BC_t", types.get(title, "UserDefined"))
        _put(node, "GridLocation", "GridLocation_t", _FACET_LOCATIONS[top - 1])
        _put(node, "PointRange", "IndexRange_t", np.reshape(span, (2, 1)))


def write(path: Path, mesh: Mesh, blocks: list[Block]) -> dict[Path, render.Chunks]:
    with h5py().File(path, "w", track_order=True) as file:
        _label(file, "HDF5 MotherNode", "Root Node of HDF5 File", "MT")
        version = f"HDF5 Version {h5py().version.hdf5_version}".encode().ljust(_NAME_LENGTH + 1, b"\0")
        for key, text in ((" format", b"IEEE_LITTLE_32\0"), (" hdf5version", version)):
            file[key] = np.frombuffer(text, np.int8)
        _put(file, "CGNSLibraryVersion", "CGNSLibraryVersion_t", np.array([3.3], np.float32))
        _put_zone(
            _put(file, "Base", "CGNSBase_t", [mesh.cells.shape[1] - 1, mesh.points.shape[1]]), mesh, blocks
        )
    return {path: [path.read_bytes()]}
