"""Medit meshes, .mesh and .meshb, with the feature sections that MMG uses."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from planish.errors import PlanishError
from planish.io import evidence, render
from planish.io.medit import on_geometry, ordering, periodic, solution
from planish.io.medit.sections import Encoding, Section, Sections, Table, Verbatim, encode
from planish.io.source import Job, Source, listed, stated_dimension, warn
from planish.mesh.blocks import KINDS, LINEAR, RIDGE, column, compact, vertex_numbers, with_field, with_z
from planish.mesh.mesh import Block, Mesh, from_blocks

REFERENCE, REQUIRED = "medit:ref", "medit:required"

_SECTIONS = {
    **{"line": "Edges", "line3": "EdgesP2", "triangle": "Triangles", "triangle6": "TrianglesP2"},
    **{"quad": "Quadrilaterals", "quad9": "QuadrilateralsQ2", "tetra": "Tetrahedra"},
    **{"tetra10": "TetrahedraP2", "pyramid": "Pyramids", "wedge": "Prisms", "hexahedron": "Hexahedra"},
}
# Sections that single out elements: the kinds that they may count, and the field that they become.
_FLAGS = {
    "Ridges": (("line", "line3"), RIDGE),
    "RequiredEdges": (("line", "line3"), REQUIRED),
    "RequiredTriangles": (("triangle", "triangle6"), REQUIRED),
    "RequiredQuadrilaterals": (("quad", "quad9"), REQUIRED),
    "RequiredTetrahedra": (("tetra", "tetra10"), REQUIRED),
}
_DIRECTIONS = {"Normals": "NormalAtVertices", "Tangents": "TangentAtVertices"}
_UNREAD_CELLS = (
    *("Polygons", "Polyhedra", "BoundaryPolygonHeaders", "PolyhedraHeaders"),
    *("Quadrilaterals6", "Prisms9", "Hexahedra12"),
)


class Directions(NamedTuple):
    """Normals or tangents, and where their vertices were when they held."""

    name: str
    vertices: np.ndarray
    places: np.ndarray
    vectors: np.ndarray


class Layout(NamedTuple):
    order: list[str]
    directions: list[Directions]
    ties: list[on_geometry.Ties]
    rest: list[Verbatim]
    orderings: dict[str, np.ndarray]
    pairs: periodic.Pairs | None = None
    boundary_references: bool = False  # only vertices of listed facets had a reference
    fields: solution.Solution | None = None


def read(path: Path, data: bytes) -> Mesh:
    sections = Sections(data)
    order = [span[0] for span in sections.spans]
    points, references = sections.table("Vertices", sections.dimension, 1)
    count = len(points)
    blocks, orderings = {}, {}
    for kind, name in _SECTIONS.items():
        if name in sections:
            rows = sections.table(name, 0, KINDS[kind].size + 1)[1]
            vertices = vertex_numbers(rows[:, :-1], count, f"{name} entry", 1)
            if (places := ordering.read(sections, name, kind)) is not None:
                vertices, orderings[kind] = vertices[:, places], places
            blocks[kind] = Block(kind, vertices, compact(rows[:, -1]), {})
    _refuse_unread_elements(sections, blocks)
    required = _read_flags(sections, blocks)
    corners, pinned = (
        vertex_numbers(sections.table(name, 0, 1)[1], count, f"{name} entry", 1) if name in sections else None
        for name in ("Corners", "RequiredVertices")
    )
    if corners is not None:
        blocks["vertex"] = Block("vertex", corners, None, {})
    binary, version, byte_order = sections.encoding
    mesh = from_blocks(
        points,
        blocks.values(),
        point_data={REFERENCE: compact(references[:, 0])} if references.any() else {},
        pinned=None if pinned is None else pinned[:, 0],
        required=np.unique(np.concatenate(required)) if required else None,
        source=Source("Medit", binary, str(version), byte_order, single=version == 1),
    )
    directions = [
        _read_directions(sections, name, mesh.points)
        for name, users in _DIRECTIONS.items()
        if name in sections and users in sections
    ]
    pairs = periodic.read(sections, mesh.points, blocks)
    mesh.periodic = pairs.vertices.copy() if len(pairs.vertices) else None
    ties = on_geometry.read(sections, mesh.points)
    mesh.source.evidence = evidence.record(
        mesh, on_geometry.incidences(mesh, ties), _normals(directions, count)
    )
    if not sections.ended:
        warn(path, "there is no End keyword, so the file may be cut short; what it holds was read")
    rest = sections.rest()
    extras = [name for name in order if name.startswith("Required") or name in _DIRECTIONS]
    if extras := extras + [each.name for each in ties] + [section.name for section in rest]:
        mesh.source.extras.append(f"the Medit sections {listed(extras)}")
    on_boundary = bool(references.any()) and not references[~_on_facets(mesh)].any()
    fields = solution.attach(path, mesh)
    mesh.source.layout = Layout(order, directions, ties, rest, orderings, pairs, on_boundary, fields)
    return mesh


def _read_flags(sections: Sections, blocks: dict[str, Block]) -> list[np.ndarray]:
    """Turn lists of elements into fields, which new elements inherit. Returns the required vertices."""
    required = []
    for name, (kinds, field) in _FLAGS.items():
        block = next((blocks[kind] for kind in kinds if kind in blocks), None)
        if name in sections and len(chosen := sections.element_numbers(name, 1, block)[:, 0]) and block:
            flags = np.zeros(len(block.vertices), np.int32)
            flags[chosen] = 1
            blocks[block.kind] = with_field(block, field, flags)
            if field == REQUIRED:
                required.append(block.vertices[chosen].ravel())
    return required


def _read_directions(sections: Sections, name: str, points: np.ndarray) -> Directions:
    vectors = sections.table(name, sections.dimension, 0)[0]
    pairs = sections.table(_DIRECTIONS[name], 0, 2)[1]
    vertices = vertex_numbers(pairs[:, 0], len(points), f"{_DIRECTIONS[name]} entry", 1)
    rows = pairs[:, 1].astype(np.int64) - 1
    # MMG numbers its tangents after its normals, yet lists them in a section of their own.
    if len(rows) and rows.max() >= len(vectors):
        rows -= rows.min()
    usable = (rows >= 0) & (rows < len(vectors))
    return Directions(name, vertices[usable], points[vertices[usable]], vectors[rows[usable]])


def _normals(directions: list[Directions], count: int) -> np.ndarray | None:
    """For each vertex a unit normal, or zero if it has none, or several that differ."""
    if (given := next((each for each in directions if each.name == "Normals"), None)) is None:
        return None
    with np.errstate(all="ignore"):
        vectors = with_z(given.vectors.astype(np.float64))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    normals = np.zeros((count, 3))
    normals[given.vertices] = vectors
    sound = ((normals[given.vertices] == vectors) & np.isfinite(vectors)).all(axis=1)
    normals[given.vertices[~sound]] = 0
    return normals


def _refuse_unread_elements(sections: Sections, blocks: dict[str, Block]) -> None:
    shapes = ("edges", "triangles", "quadrilaterals", "tetrahedra", "pyramids", "prisms", "hexahedra")
    higher = {f"{shape}{family}{degree}" for shape in shapes for family in "pq" for degree in "234"}
    higher |= {f"keyword {code}" for code in (33, *range(86, 94), *range(96, 104))}
    for name, body in sections.rest():
        if name.lower() in higher:
            raise PlanishError(f"the higher-order elements in {name} are not supported")
        is_zero = not body.strip(b"\0") if sections.encoding.binary else body.split() == [b"0"]
        if name in _UNREAD_CELLS and not is_zero:
            raise PlanishError(f"the elements in {name} are not supported; split them into standard elements")
        if name == "BezierBasis" and not is_zero and not set(blocks) <= set(LINEAR):
            raise PlanishError("BezierBasis makes the mid-side nodes control points; save Lagrange nodes")


def _on_facets(mesh: Mesh) -> np.ndarray:
    marked = np.zeros(len(mesh.points), bool)
    for vertices in (mesh.facets, mesh.facet_mid_nodes, mesh.edges, mesh.corners):
        if vertices is not None:
            marked[vertices] = True
    return marked


check = solution.check


def write(job: Job) -> dict[Path, render.Chunks]:
    mesh = job.mesh
    layout, dimension = job.source.layout or Layout([], [], [], [], {}), stated_dimension(mesh, "Medit")
    tables = [Table("Vertices", [mesh.points[:, :dimension], _references(job, layout)])]
    for block in job.blocks:
        if block.kind == "vertex":
            tables.append(Table("Corners", [block.vertices + 1]))
        else:
            name, vertices = _SECTIONS[block.kind], block.vertices
            if (nodes := layout.orderings.get(block.kind)) is not None:
                vertices = vertices[:, np.argsort(nodes)]
                tables.append(Table(f"{name}Ordering", [ordering.rows_of(block.kind, nodes)]))
            tables.append(Table(name, [vertices + 1, column([block], None)[0]]))
    tables += periodic.tables(job, layout.pairs)
    tables += _flag_tables(job)
    encoding = _encoding(job, tables)
    sections = [*tables, *further_sections(job, layout, encoding)]
    places = {name: place for place, name in enumerate(layout.order)}
    sections.sort(key=lambda section: places.get(section.name, len(places)))
    return {job.path: encode(encoding, dimension, sections), **solution.beside(job, dimension, layout.fields)}


def further_sections(job: Job, layout: Layout, encoding: Encoding) -> list[Section]:
    """What still holds of the normals, the ties to a CAD model, and the sections that were not read."""
    tables = _direction_tables(job, layout.directions) + on_geometry.tables(job, layout.ties)
    fits = encoding[:2] == (job.source.binary, int(job.source.version))
    # Normals and tangents are numbered anew, so whatever else refers to them is wrong.
    renumbered = tuple(f"{each.name[:-1]}At" for each in layout.directions)
    rest = [each for each in layout.rest if fits and each.holds(job) and not each.name.startswith(renumbered)]
    if len(rest) < len(layout.rest):
        kept = dict(rest)
        lost = [section.name for section in layout.rest if section.name not in kept]
        job.warn(f"the sections {listed(lost)} no longer fit, and are left out")
    return [*tables, *rest]


def _encoding(job: Job, tables: list[Table]) -> Encoding:
    binary, version = job.path.suffix.lower() == ".meshb", int(job.version)
    # Version 1 means 32-bit coordinates, to which MMG rounds even those of a text file.
    if version == 1 and job.source.single and (binary > job.source.binary or not job.stays_single()):
        version = 2
    last_columns = [table.columns[-1] for table in tables if table.columns[-1].dtype.kind in "iu"]
    if binary and any(rows.dtype != np.int32 and compact(rows).itemsize > 4 for rows in last_columns):
        version = 4
    return Encoding(binary, version, job.source.byte_order)


def _references(job: Job, layout: Layout) -> np.ndarray:
    mesh = job.mesh
    references = np.zeros(len(mesh.points), np.int64)
    if mesh.corners is not None and mesh.corner_tags is not None:
        references[mesh.corners] = mesh.corner_tags
    if REFERENCE in mesh.point_data:
        references = np.where(references, references, mesh.point_data[REFERENCE].reshape(-1).astype(np.int64))
    if layout.boundary_references and not job.intact:  # new inner vertices may have copied one
        references[~_on_facets(mesh)] = 0
    return references


def _flag_tables(job: Job) -> list[Table]:
    tables = []
    for name, (kinds, field) in _FLAGS.items():
        block = next((block for block in job.blocks if block.kind in kinds and field in block.data), None)
        if block is not None and block.data[field].any():
            tables.append(Table(name, [np.flatnonzero(block.data[field]) + 1]))
    # What a Medit file required is in the flags already.
    fixed = [job.mesh.pinned, None if job.source.layout else job.mesh.required]
    if held := [vertices for vertices in fixed if vertices is not None and len(vertices)]:
        tables.append(Table("RequiredVertices", [(held[0] if len(held) == 1 else np.union1d(*held)) + 1]))
    return tables


def _direction_tables(job: Job, directions: list[Directions]) -> list[Table]:
    """Normals and tangents stay with the vertices that have not moved; readers compute the others."""
    tables, stale = [], []
    for name, vertices, places, vectors in directions:
        valid = np.zeros(len(vertices), bool)
        if job.intact and places.shape[1] == job.mesh.points.shape[1]:
            valid = (job.mesh.points[vertices] == places).all(axis=1)
        if valid.any():
            numbers = np.arange(1, valid.sum() + 1)
            tables.append(Table(name, [vectors[valid]]))
            tables.append(Table(_DIRECTIONS[name], [vertices[valid] + 1, numbers]))
        if not valid.all():
            stale.append(name)
    if stale:
        scope = " of the vertices that moved" if job.intact else ""
        job.warn(f"the {' and '.join(stale)}{scope} may no longer hold, and are left out")
    return tables
