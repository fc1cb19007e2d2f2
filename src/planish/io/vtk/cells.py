"""The flat lists of cells, and the fields over all of them, that VTU, VTK and XDMF files share."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from planish.errors import PlanishError
from planish.io.ragged import gather, interleave, interleave_tables, partition
from planish.io.source import Job, Source, listed, warn
from planish.io.vtk.pieces import Grid, Pieces, as_one, has_ghost_fields
from planish.mesh.blocks import KINDS, column, field_names, flat_rows, vertex_numbers, vtk_kind
from planish.mesh.mesh import Block, Mesh, from_blocks
from planish.mesh.tagging import (
    further_name,
    groups_from_field_data,
    groups_to_field_data,
    tag_field,
    tags_from_field,
    tags_to_field,
)

_KIND_NAMES = list(KINDS)
_NATIVE_TAGS = {"Gmsh": "gmsh:physical", "Medit": "medit:ref"}

Fields = dict[str, dict[str, np.ndarray]]  # the arrays on each "point", on each "cell" and on the "grid"
Components = dict[tuple[str, str], dict[int, str]]  # the names within each field of each place


def split_cells(
    values: np.ndarray, starts: np.ndarray, sizes: np.ndarray, codes: np.ndarray, source: Source
) -> list[Block]:
    """Blocks from VTK type codes and each cell's place in `values`. Notes their rows in `source`."""
    if any(array.dtype.kind not in "iu" for array in (values, starts, codes)):
        raise PlanishError("the connectivity, offsets and types of the cells must be integers")
    if len(codes) != len(starts):
        raise PlanishError(f"there are {len(starts)} cells but {len(codes)} cell types")
    if len(sizes) and (sizes.min() < 1 or starts.min() < 0 or starts[-1] + sizes[-1] != len(values)):
        raise PlanishError("the offsets of the cells do not fit their connectivity; the file is damaged")
    kinds = np.empty(len(codes), np.int16)
    codes_read = {}
    for _, rows in partition(np.clip(codes.astype(np.int64), -1, 2**16) * 2**32 + sizes):
        code, size = int(codes[rows][0]), int(sizes[rows][0])
        kind = vtk_kind(code, size, rows.start if isinstance(rows, slice) else rows[0])
        kinds[rows], codes_read[kind] = _KIND_NAMES.index(kind), code
    blocks = []
    for index, rows in partition(kinds):
        kind = _KIND_NAMES[index]
        source.rows[kind] = rows
        source.cell_codes[kind] = codes_read[kind]
        blocks.append(Block(kind, gather(values, starts[rows], KINDS[kind].size), None, {}))
    return blocks


def assemble(
    path: Path,
    points: np.ndarray,
    blocks: list[Block],
    fields: Fields,
    source: Source,
    pieces: Pieces | None = None,
) -> Mesh:
    counts = {"point": len(points), "cell": sum(len(block.vertices) for block in blocks)}
    for place, count in counts.items():
        for name, rows in fields[place].items():
            if len(rows) != count:
                raise PlanishError(f"the field {name!r} has {len(rows)} rows for {count} {place}s")
    for block in blocks:
        for name, rows in fields["cell"].items():
            block.data[name] = owned(rows[source.rows[block.kind]])
    grid = Grid(points, blocks, {name: owned(rows) for name, rows in fields["point"].items()})
    if pieces is not None or has_ghost_fields(grid):
        for block in blocks:
            vertex_numbers(block.vertices, len(points), block.kind)
        grid = as_one(path, grid, pieces)
        if sum(len(block.vertices) for block in grid.blocks) < counts["cell"]:
            source.rows.clear()
    points, blocks, point_data = grid
    source.tag_field = tag_field(blocks)
    source.single = points.dtype.itemsize == 4 and points.dtype.kind == "f"
    groups = groups_from_field_data(fields["grid"]) if source.tag_field else []
    for name, dimension, tag, *_ in groups:
        further = further_name(name, dimension, tag)
        del fields["grid"][further if further in fields["grid"] else name]
    if fields["grid"]:
        source.extras.append(f"the field data {', '.join(map(repr, fields['grid']))}")
    blocks = tags_from_field(blocks, source.tag_field)
    return from_blocks(points, blocks, point_data=point_data, groups=groups, source=source)


def warn_of_text(path: Path, names: list[str]) -> None:
    if names:
        warn(path, f"the arrays {listed(names)} do not hold numbers, and are left out")


def owned(rows: np.ndarray) -> np.ndarray:
    """Writable, in native byte order, and with no axis for a single component."""
    rows = rows[:, 0] if rows.shape[1:] == (1,) else rows
    return np.require(rows, rows.dtype.newbyteorder("="), ["C", "W", "A"])


def cell_table(job: Job, heads: Sequence[Sequence[int]] | None = None) -> tuple[np.ndarray, np.ndarray]:
    """All vertices in one array, each cell's behind its block's head, and the offset of each cell's end."""
    tables = [block.vertices for block in job.blocks]
    if heads:
        tables = [
            np.hstack([np.broadcast_to(np.array(head, np.int32), (len(rows), len(head))), rows])
            for head, rows in zip(heads, tables, strict=True)
        ]
    return interleave_tables(tables, job.positions(job.blocks))


def cell_codes(job: Job) -> np.ndarray:
    codes = [job.source.cell_codes.get(block.kind, KINDS[block.kind].vtk) for block in job.blocks]
    columns = [np.full(len(b.vertices), code, np.uint8) for b, code in zip(job.blocks, codes, strict=True)]
    return interleave(columns, job.positions(job.blocks))


def cell_fields(job: Job) -> dict[str, np.ndarray]:
    """The fields of all elements, with the tags among them."""
    origin = job.mesh.source
    name = origin and (origin.tag_field or _NATIVE_TAGS.get(origin.format))
    blocks, positions = tags_to_field(job.blocks, name or "MaterialID"), job.positions(job.blocks)
    return {name: storable(interleave(column(blocks, name), positions)) for name in field_names(blocks)}


def point_fields(job: Job) -> dict[str, np.ndarray]:
    return {name: storable(rows) for name, rows in job.mesh.point_data.items()}


def grid_fields(job: Job, fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The file's field data, and the names of the tags.

    Nothing says what such an array means. Integers may be numbers of vertices, and a long array may hold
    values at integration points, so those end with the topology.
    """
    known = job.source.fingerprint
    many = min(known.get("points", 0), sum(known[kind][0] for kind in known if kind in KINDS))

    def may_be_tied(rows: np.ndarray) -> bool:
        return rows.size > 1 and (len(rows) >= many or (rows.dtype.kind != "f" and rows.itemsize > 1))

    tied = [name for name, rows in fields.items() if not job.intact and may_be_tied(rows)]
    if tied:
        job.warn(f"the field data {listed(tied)} may refer to the old elements, and are left out")
    kept = {name: rows for name, rows in fields.items() if name not in tied}
    return kept | groups_to_field_data(job.mesh.groups)


def foreign_ids(job: Job) -> dict[str, str]:
    """For each place, a field that a file of another format marked as ids."""
    origin = job.mesh.source
    return dict(sorted(origin.id_fields)) if origin is not None and origin is not job.source else {}


def storable(rows: np.ndarray) -> np.ndarray:
    return flat_rows(rows.astype(np.float32) if rows.dtype == np.float16 else rows)


def coordinates(job: Job) -> np.ndarray:
    return job.mesh.points.astype(np.float32) if job.stays_single() else job.mesh.points
