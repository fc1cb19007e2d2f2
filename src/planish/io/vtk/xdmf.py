"""XDMF 2 and 3: one mesh, with further grids for its fields and, as FEniCS writes them, its tags."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from planish.errors import PlanishError
from planish.io import render
from planish.io.ragged import record_starts, same_vertices
from planish.io.scan import whole
from planish.io.source import Job, Source
from planish.io.vtk import cells, markup
from planish.io.vtk.xdmf_items import SUFFIXES, ItemWriter, h5py, read_item, resolved, setting, storage_of
from planish.mesh.blocks import KINDS, column, compact, dimension_of, vertex_numbers
from planish.mesh.mesh import Block, Group, Mesh, from_blocks, to_blocks

# Each kind's name, and its number in a mixed topology.
_TYPES = {
    **{"vertex": ("Polyvertex", 1), "line": ("Polyline", 2), "triangle": ("Triangle", 4)},
    **{"quad": ("Quadrilateral", 5), "tetra": ("Tetrahedron", 6), "pyramid": ("Pyramid", 7)},
    **{"wedge": ("Wedge", 8), "hexahedron": ("Hexahedron", 9), "line3": ("Edge_3", 34)},
    **{"quad9": ("Quadrilateral_9", 35), "triangle6": ("Triangle_6", 36), "quad8": ("Quadrilateral_8", 37)},
    **{"tetra10": ("Tetrahedron_10", 38), "pyramid13": ("Pyramid_13", 39), "wedge15": ("Wedge_15", 40)},
    **{"wedge18": ("Wedge_18", 41), "hexahedron20": ("Hexahedron_20", 48)},
    "hexahedron27": ("Hexahedron_27", 50),
}
_BY_NAME = {name.lower(): kind for kind, (name, _) in _TYPES.items()}
_BY_NAME |= {"tri_6": "triangle6", "tet_10": "tetra10", "quad_8": "quad8", "hex_20": "hexahedron20"}
_BY_NUMBER = {number: KINDS[kind] for kind, (_, number) in _TYPES.items()}
_COUNTED = {1: 2, 2: 4, 3: 7}  # these state their size next; the values are VTK's codes for them
_PLACES = {"node": "point", "cell": "cell"}


class Layout(NamedTuple):
    storage: str = "XML"
    name: str = "Grid"
    time: str | None = None
    tag_grids: tuple[tuple[int, str, str], ...] = ()  # dimension, and the names of grid and attribute
    series: bool = False
    unread: tuple[str, ...] = ()


def read(path: Path, data: bytes) -> Mesh:
    root = markup.parse(data, "Xdmf", "XDMF")

    def array(parent: Element, what: str) -> np.ndarray:
        return read_item(resolved(markup.child(parent, "DataItem"), root), path.parent, what)

    def own(grid: Element, tag: str) -> Element | None:
        """A grid's topology or geometry, unless it is that of the first grid."""
        part = grid.find(tag)
        if part is None or "Reference" in part.attrib:
            return None
        names = [attribute.get("Name") for attribute in grid.iterfind("Attribute")]
        if grid.find("Geometry") is None and names == [grid.get("Name")]:
            return part  # how FEniCS marks a grid of tags
        items = [resolved(markup.child(p, "DataItem"), root) for p in (part, markup.child(main, tag))]
        return part if len({(item.text, item.get("Seek")) for item in items}) > 1 else None

    grids = [grid for grid in root.iter("Grid") if grid.find("Grid") is None]
    if not grids:
        raise PlanishError("it has no <Grid>")
    main, geometry = grids[0], resolved(markup.child(grids[0], "Geometry"), root)
    axes = setting(geometry, "GeometryType", "Type", default="xyz")
    if axes not in ("xy", "xyz", "x_y", "x_y_z"):
        raise PlanishError(f"the geometry type {axes.upper()!r} is not supported; use XY or XYZ")
    points = _points(geometry, axes, root, path.parent)
    storage = storage_of(resolved(markup.child(geometry, "DataItem"), root))
    source = Source("XDMF", storage != "XML", root.get("Version", "3.0"))
    topology = resolved(markup.child(main, "Topology"), root)
    blocks = _blocks(topology, array(topology, "the topology"), source)
    fields: cells.Fields = {"point": {}, "cell": {}, "grid": {}}
    tagged, series = [], False
    for step, grid in enumerate(grids):
        attributes, title = grid.findall("Attribute"), grid.get("Name")
        if own(grid, "Geometry") is not None:
            raise PlanishError(f"the grid {title!r} is a second mesh; save each in a file of its own")
        if (part := own(grid, "Topology")) is not None:
            others = _blocks(part, array(part, "the topology"), Source("XDMF"))
            single = len(attributes) == len(others) == 1
            tags = whole(array(attributes[0], "the tags").ravel()) if single else None
            if tags is None or len(tags) != len(others[0].vertices):
                raise PlanishError(f"the grid {title!r} must have one integer for each element")
            block = others[0]._replace(tags=compact(tags))
            tagged.append((block, title or "", attributes[0].get("Name", "")))
            continue
        for attribute in attributes:
            name, centre = attribute.get("Name") or "field", setting(attribute, "Center", default="node")
            if centre not in _PLACES or attribute.get("ItemType"):
                source.extras.append(f"the attribute {name!r}")
                continue
            while name in fields[_PLACES[centre]]:
                name, series = f"{name}@{step}", True
            fields[_PLACES[centre]][name] = array(attribute, f"the attribute {name!r}")
    unread = tuple(source.extras)
    mesh = _with_tags(cells.assemble(points, blocks, fields, source), [block for block, *_ in tagged])
    mesh.groups = _names(main)
    time = next((element.get("Value") for element in main.iterfind("Time")), None)
    tag_grids = tuple((dimension_of(block), grid, field) for block, grid, field in tagged)
    source.layout = Layout(storage, main.get("Name", "Grid"), time, tag_grids, series, unread)
    return mesh


def _points(geometry: Element, axes: str, root: Element, folder: Path) -> np.ndarray:
    items = geometry.findall("DataItem")
    parts = [read_item(resolved(item, root), folder, "the geometry").ravel() for item in items]
    dimension = len(axes.replace("_", ""))
    if "_" in axes and len(parts) == dimension and len({len(part) for part in parts}) == 1:
        return np.column_stack(parts)
    if "_" in axes or len(parts) != 1 or len(parts[0]) % dimension:
        raise PlanishError(f"the geometry does not have {dimension} coordinates for each point")
    return parts[0].reshape(-1, dimension)


def _blocks(topology: Element, array: np.ndarray, source: Source) -> list[Block]:
    name, values = setting(topology, "TopologyType", "Type"), whole(array.ravel())
    if values is None:
        raise PlanishError("the topology must hold whole numbers")
    values = values.astype(np.int64, copy=False)
    declared = markup.count(topology, "NumberOfElements") if "NumberOfElements" in topology.attrib else None
    if name == "mixed":

        def length_at(start: int) -> int:
            if values[start] in _COUNTED:
                return 2 + int(values[start + 1 : start + 2].sum())
            return 1 + _BY_NUMBER[values[start]].size if values[start] in _BY_NUMBER else 0

        heads = record_starts(values, declared, length_at, "the topology", _COUNTED)
        table = np.zeros(max(_BY_NUMBER) + 1, np.int64)
        for number, code in ({number: kind.vtk for number, kind in _BY_NUMBER.items()} | _COUNTED).items():
            table[number] = code
        starts = heads + 1 + (values[heads] <= max(_COUNTED))
        sizes, codes = np.append(heads[1:], len(values)) - starts, table[values[heads]]
    elif name in _BY_NAME:
        kind = KINDS[_BY_NAME[name]]
        count = len(values) // kind.size
        in_rows = array.shape[1:] in ((), (kind.size,))
        if len(values) % kind.size or declared not in (None, count) or not in_rows:
            wanted = f"{declared or 'whole'} elements of {kind.size} vertices"
            raise PlanishError(f"the topology does not hold {wanted}")
        starts = np.arange(count) * kind.size
        sizes, codes = np.full(count, kind.size), np.full(count, kind.vtk)
    else:
        raise PlanishError(f"the topology type {name!r} is not supported")
    blocks = cells.split_cells(values, starts, sizes, codes, source)
    base = markup.count(topology, "BaseOffset", "0")
    return [block._replace(vertices=block.vertices - base) for block in blocks] if base else blocks


def _with_tags(mesh: Mesh, tagged: list[Block]) -> Mesh:
    """A grid of tags lists some of the cells, in any order, or elements of a lower dimension."""
    if not tagged:
        return mesh
    blocks = {block.kind: block for block in to_blocks(mesh)}
    if len({dimension_of(block) for block in tagged}) < len(tagged):
        raise PlanishError("it has several grids of tags in one dimension; an element can have only one tag")
    for block in tagged:
        known = blocks.setdefault(block.kind, block)
        if known is not block:
            count = len(known.vertices)
            listed = vertex_numbers(block.vertices, len(mesh.points), f"tagged {block.kind}")
            firsts, element = same_vertices(np.concatenate([known.vertices, listed]))
            if firsts[-1] >= count:
                raise PlanishError(f"a grid of tags lists a {block.kind} that the mesh does not have")
            tags = np.zeros(count, np.int64)
            tags[element[count:]] = column([block], None)[0]
            blocks[block.kind] = known._replace(tags=compact(tags[element[:count]]))
    mesh.source.tag_field = None
    return from_blocks(mesh.points, blocks.values(), point_data=mesh.point_data, source=mesh.source)


def _names(grid: Element) -> tuple[Group, ...]:
    """Names of tags, in the form that meshio gives them."""
    groups = []
    for information in grid.iterfind("Information"):
        if "<main" in (text := information.text or ""):
            for entry in markup.parse(text.encode(), "main", "XDMF"):
                tag = markup.numbers(entry, np.int64, "the tag of a name")[:1].sum()
                groups.append(Group(entry.get("key", ""), markup.count(entry, "dim"), int(tag)))
    return tuple(groups)


def _storage(job: Job) -> str:
    stored = job.source.layout.storage if job.source.layout else "XML"
    return "XML" if not job.binary else "HDF" if stored == "XML" else stored


def check(job: Job) -> None:
    if (storage := _storage(job)) == "HDF":
        h5py()
    heavy = job.path.with_suffix(SUFFIXES.get(storage, job.path.suffix))
    if heavy.exists() and not job.path.exists():
        raise PlanishError(f"its data would overwrite {heavy.name}; remove that or choose another name")


def write(job: Job) -> dict[Path, render.Chunks]:
    layout = job.source.layout or Layout()
    if layout.unread:
        job.warn(f"planish does not keep {'; '.join(layout.unread)}")
    if layout.series:
        job.warn("the steps of the time series are written as fields of one grid, called name@step")
    items = ItemWriter(_storage(job), job.path)
    heavy = {} if items.storage == "XML" else {items.heavy: items.heavy_data()}
    return {job.path: _document(job, layout, items), **heavy}


def _document(job: Job, layout: Layout, items: ItemWriter) -> Iterator[bytes]:
    apart = {dimension: names for dimension, *names in layout.tag_grids}
    inside = [b for b in job.blocks if dimension_of(b) == job.top or dimension_of(b) not in apart]
    main = dataclasses.replace(job, blocks=[b._replace(tags=None) for b in inside] if apart else inside)
    head = {"Version": job.version or "3.0", "xmlns:xi": "https://www.w3.org/2001/XInclude"}
    yield b'<?xml version="1.0"?>\n' + markup.start("Xdmf", head) + b"<Domain>\n"
    yield markup.start("Grid", {"Name": layout.name, "GridType": "Uniform"})
    if layout.time is not None:
        yield markup.start("Time", {"Value": layout.time}, close=True)
    if named := [group for group in job.mesh.groups if group.name]:
        entries = [f'<map key="{markup.escaped(g.name)}" dim="{g.dimension}">{g.tag}</map>' for g in named]
        text = markup.escaped(f"<main>{''.join(entries)}</main>")
        yield f'<Information Name="Information" Value="{len(named)}">{text}</Information>\n'.encode()
    yield from _topology(main, items)
    points = cells.coordinates(job)
    yield markup.start("Geometry", {"GeometryType": "XYZ"[: points.shape[1]]})
    yield from (*items.item(points), b"</Geometry>\n")
    for centre, fields in (("Node", cells.point_fields(job)), ("Cell", cells.cell_fields(main))):
        for name, rows in fields.items():
            yield from _attribute(name, centre, rows, items)
    yield b"</Grid>\n"
    for block in job.blocks:
        if dimension_of(block) in apart and block.tags is not None:
            grid, attribute = apart[dimension_of(block)]
            yield markup.start("Grid", {"Name": grid, "GridType": "Uniform"})
            yield b'<xi:include xpointer="xpointer(/Xdmf/Domain/Grid/Geometry)"/>\n'
            yield from _topology(dataclasses.replace(job, blocks=[block]), items)
            yield from (*_attribute(attribute, "Cell", block.tags[:, None], items), b"</Grid>\n")
    yield b"</Domain>\n</Xdmf>\n"


def _topology(job: Job, items: ItemWriter) -> Iterator[bytes]:
    head: dict[str, object] = {"NumberOfElements": sum(len(block.vertices) for block in job.blocks)}
    if len(job.blocks) == 1:
        values = job.blocks[0].vertices
        head |= {"TopologyType": _TYPES[job.blocks[0].kind][0], "NodesPerElement": values.shape[1]}
    else:
        numbers = [(_TYPES.get(b.kind, ("Polygon", 3))[1], KINDS[b.kind].size) for b in job.blocks]
        values = cells.cell_table(job, [pair[: 1 + (pair[0] in _COUNTED)] for pair in numbers])[0]
        head["TopologyType"] = "Mixed"
    yield from (markup.start("Topology", head), *items.item(values.astype(np.int64)), b"</Topology>\n")


def _attribute(name: str, centre: str, rows: np.ndarray, items: ItemWriter) -> Iterator[bytes]:
    shape = {1: "Scalar", 2: "Vector", 3: "Vector", 6: "Tensor6", 9: "Tensor"}.get(rows[0].size, "Matrix")
    yield markup.start("Attribute", {"Name": name, "AttributeType": shape, "Center": centre})
    yield from (*items.item(rows), b"</Attribute>\n")
