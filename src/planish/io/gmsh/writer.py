"""A mesh as a Gmsh file."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from planish.errors import PlanishError
from planish.io import evidence, render
from planish.io.gmsh import cad_entities, periodic, version2, version4, views
from planish.io.gmsh.layout import PARTITION, Key, Layout, box_of
from planish.io.gmsh.parts import Parts, physical_tag
from planish.io.gmsh.stream import Output, binary_types
from planish.io.source import Job, listed
from planish.mesh.blocks import ENTITY, SETS, column, dimension_of, field_names, joined

# Sections that planish does not interpret may count nodes or elements, and hold values at their places.
_FREE_STANDING = ("Comments", "Comment", "InterpolationScheme")
_OF_TOPOLOGY, _OF_MODEL = ("Edges", "Faces"), ("Parametrizations",)
_DISPLACED = 0.05  # of the extent: where the mesh's box has moved by more, so has the model
_TEXT = Output(None)


def check(job: Job) -> None:
    for dimension in range(4):
        tags = [block.tags for block in job.blocks_of(dimension) if block.tags is not None]
        if any(max(-int(rows.min()), int(rows.max())) >= 2**31 for rows in tags):
            raise PlanishError("Gmsh's tags have 32 bits, and the mesh has larger ones; renumber them")
        if job.version != "2.2" and any(rows.min() < 0 for rows in tags):
            used = np.unique(joined(tags))
            if len(both := np.intersect1d(used[used > 0], -used)):
                raise PlanishError(
                    f"Gmsh takes the tags {both[0]} and -{both[0]} for one group; renumber one of them"
                )


def _is_displaced(job: Job, layout: Layout) -> bool:
    if layout.box is None:
        return False
    return np.abs(box_of(job.mesh.points) - layout.box).max() > _DISPLACED * np.ptp(layout.box, axis=1).max()


def _holds(job: Job, layout: Layout, section: str, displaced: bool) -> bool:
    if section in _FREE_STANDING:
        return True
    same_encoding = (job.binary, job.version) == (job.source.binary, job.source.version)
    if not (same_encoding and _keeps_node_ids(job, layout) and _keeps_element_ids(job, layout)):
        return False
    return section in _OF_TOPOLOGY or (not displaced if section in _OF_MODEL else job.unmoved)


def write(job: Job) -> dict[Path, render.Chunks]:
    layout = job.source.layout or Layout()
    if displaced := _is_displaced(job, layout):
        entities = {key: entity._replace(box=()) for key, entity in layout.entities.items()}
        layout = dataclasses.replace(layout, entities=entities)
    holding = {name: _holds(job, layout, name, displaced) for name in dict(layout.rest)}
    if lost := [f"${name}" for name, holds in holding.items() if not holds]:
        job.warn(f"the sections {listed(lost)} no longer fit, and are left out")
    if layout.parametric or layout.ghosts:
        job.warn(f"the {'parametric coordinates' if layout.parametric else 'ghost cells'} are left out")
    if job.version != "4.2" and any(entity.embedded for entity in layout.entities.values()):
        job.warn("the list of embedded entities needs version 4.2, and is left out; their elements are kept")
    if any(block.tags is not None and block.tags.min() < 0 for block in job.blocks):
        if job.version != "2.2":
            job.warn("Gmsh has no negative tags, so they are written without their sign")
        elif not job.source.layout:
            job.warn("Gmsh reads a negative tag as the positive group with its orientation reversed")
    rest = [(name, body) for name, body in layout.rest if holding[name]]
    return {job.path: _sections(job, layout, rest, displaced)}


def _sections(job: Job, layout: Layout, rest: list[tuple[str, bytes]], displaced: bool) -> Iterator[Any]:
    old = job.version == "2.2"
    size_bytes = 8 if old else layout.size_bytes
    out = Output(binary_types(job.source.byte_order, size_bytes) if job.binary else None)
    parts = Parts(job, layout)
    links = periodic.links_for(job, parts, layout)
    node_ids, nodes = _node_ids(job, layout)
    listing = _element_ids(job, layout, parts)
    on_cad = evidence.whole_entities(job.mesh, job.source.evidence)

    head = f"{job.version} {int(job.binary)} {size_bytes}\n".encode()
    yield from out.section("MeshFormat", [head, out.line(("i", [1])) if job.binary else b""])
    if named := [group for group in job.mesh.groups if group.name]:
        lines = [
            f'{g.dimension} {physical_tag(job, g.tag)} "{render.one_line(g.name, chr(34))}"\n' for g in named
        ]
        yield from _TEXT.section("PhysicalNames", [render.encode(f"{len(lines)}\n{''.join(lines)}")])
    if old:
        yield from out.section("Nodes", version2.write_nodes(job, out, node_ids))
        yield from out.section("Elements", version2.write_elements(job, out, parts, nodes, listing))
    else:
        node_blocks = version4.classify_nodes(job, parts, layout, links, on_cad)
        entities = version4.write_entities(job, out, parts, layout, node_blocks, links)
        yield from out.section("Entities", entities)
        yield from out.section("Nodes", version4.write_nodes(job, out, node_ids, node_blocks))
        element_ids = [ids for _, ids in listing]
        yield from out.section("Elements", version4.write_elements(job, out, parts, nodes, element_ids))
    if links:
        sink = _TEXT if old else out
        yield from sink.section("Periodic", periodic.write(links, sink, node_ids, old))
    for name, body in rest:
        yield from _TEXT.section(name, [body])
    for name, rows in job.mesh.point_data.items():
        yield from views.write(out, "NodeData", name, node_ids, rows, layout, job.version)
    yield from _element_fields(job, out, layout, listing)
    keys = cad_entities.relevant(job.mesh.points, evidence.entities_in(on_cad))
    # New boxes are just those of the nodes, which is the sign of entities that are not CAD.
    if (displaced and keys) or keys != _inferred_cad(job, layout, parts, rest):
        yield from _TEXT.section("Comments", [cad_entities.comment(keys)])


def _inferred_cad(job: Job, layout: Layout, parts: Parts, rest: list[tuple[str, bytes]]) -> set[Key]:
    """The entities that a reader of the file would take for those of a CAD model."""
    if job.version != "2.2":
        return cad_entities.relevant(job.mesh.points, cad_entities.by_topology(layout, rest))
    blocks = [
        block._replace(data={ENTITY: np.array([part.entity for part in own])[which]})
        for block, own, which in zip(job.blocks, parts.of_block, parts.which, strict=True)
        if dimension_of(block) < 3
    ]
    return cad_entities.by_numbering(job.mesh.points, blocks)


def _keeps_node_ids(job: Job, layout: Layout) -> bool:
    return job.intact and layout.node_ids is not None and layout.node_ids.max() < 2**31


def _keeps_element_ids(job: Job, layout: Layout) -> bool:
    return job.intact and max((ids.max() for ids in layout.element_ids.values()), default=2**31) < 2**31


def _node_ids(job: Job, layout: Layout) -> tuple[np.ndarray, list[np.ndarray]]:
    """The id of each vertex, and the blocks' vertices in those ids."""
    plain = np.arange(1, len(job.mesh.points) + 1, dtype=np.int32)
    ids = layout.node_ids
    if ids is None or not _keeps_node_ids(job, layout) or np.array_equal(ids, plain):
        return plain, [block.vertices + 1 for block in job.blocks]
    return ids, [ids[block.vertices] for block in job.blocks]


def _element_ids(job: Job, layout: Layout, parts: Parts) -> list[tuple[Any, np.ndarray]]:
    """For each block, the rows to write and their ids."""
    chosen = [
        version2.copies(parts, index)[0] if job.version == "2.2" else slice(None)
        for index in range(len(job.blocks))
    ]
    if _keeps_element_ids(job, layout) and all(isinstance(rows, slice) for rows in chosen):
        return [(slice(None), layout.element_ids[block.kind]) for block in job.blocks]
    counts = [len(block.vertices[rows, :0]) for block, rows in zip(job.blocks, chosen, strict=True)]
    ids = np.split(np.arange(1, sum(counts) + 1, dtype=np.int32), np.cumsum(counts)[:-1])
    return list(zip(chosen, ids, strict=True))


def _element_fields(
    job: Job, out: Output, layout: Layout, listing: list[tuple[Any, np.ndarray]]
) -> Iterator[Any]:
    elsewhere = (ENTITY, SETS, job.version == "2.2" and PARTITION, job.tag_field)
    for name in field_names(job.blocks):
        if name not in elsewhere:
            having = [index for index, block in enumerate(job.blocks) if name in block.data]
            fields = column([job.blocks[index] for index in having], name)
            ids = joined([listing[index][1] for index in having])
            rows = joined([field[listing[index][0]] for index, field in zip(having, fields, strict=True)])
            yield from views.write(out, "ElementData", name, ids, rows, layout, job.version)
