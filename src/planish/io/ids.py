"""The numbers that files give to vertices and elements: in fields, and in messages about a deck."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from planish.io.source import Job, Source, checksum, fingerprint, listed
from planish.mesh.blocks import joined
from planish.mesh.mesh import Mesh, host_arrays, host_mesh, to_blocks

if TYPE_CHECKING:
    from planish.io.abaqus.layout import Layout

# What VTK, Exodus, MOAB, OpenGeoSys and FLAC3D call them, where a file does not mark them as ids.
_USUAL_NAME = re.compile(r"(?i)(global|pedigree|vtkoriginal|bulk)_?(node|point|cell|element)?_?ids?|cell_ids")


def is_deck(mesh: Mesh) -> bool:
    return getattr(mesh.source, "format", None) == "Abaqus"


def deck_layout(mesh: Mesh) -> "Layout | None":
    """Each format has a layout of its own kind."""
    return mesh.source.layout if is_deck(mesh) else None


def has_deck_cells(mesh: Mesh) -> bool:
    """Whether the cells are still those that a deck lists."""
    layout = deck_layout(mesh)
    return layout is not None and checksum(host_arrays(mesh.cells)) == layout.cell_checksum


def cell_word(mesh: Mesh) -> str:
    """What goes before one of `cell_numbers`."""
    return "element" if is_deck(mesh) else "cell"


def _numbers(mesh: Mesh, ids: np.ndarray) -> list[str]:
    from planish.io.abaqus.model import SCOPE

    owners = mesh.source.layout.owners if mesh.source.layout else {}
    parts = ((each % SCOPE, owners.get(each - each % SCOPE)) for each in ids.tolist())
    return [f"{number}" + f" of {part}" * bool(part) for number, part in parts]


def cell_numbers(mesh: Mesh, cells: Sequence[int]) -> list[str]:
    """How users know these rows of `mesh.cells`: by the row, or by their number and part in a deck."""
    if not is_deck(mesh):
        return list(map(str, cells))
    from planish.io.abaqus.numbering import Numbers, given_ids

    layout = mesh.source.layout
    if (ids := given_ids(host_arrays(mesh.cells), layout)) is None:
        ids = Numbers(own := host_mesh(mesh), to_blocks(own), layout).elements[0]
    return _numbers(mesh, ids[list(cells)])


def cell_name(mesh: Mesh, cell: int) -> str:
    return f"{cell_word(mesh)} {cell_numbers(mesh, [cell])[0]}"


def vertex_names(mesh: Mesh, vertices: Sequence[int], word: str = "vertex") -> str:
    """Such as "vertex 3" or "the vertices [3, 4]"; by the deck's own numbers while the cells are its own."""
    numbers = list(map(str, vertices))
    if has_deck_cells(mesh):
        numbers, word = _numbers(mesh, mesh.source.layout.node_ids.take(vertices, mode="clip")), "node"
    plural = "vertices" if word == "vertex" else "nodes"
    return f"{word} {numbers[0]}" if len(numbers) == 1 else f"the {plural} [{', '.join(numbers)}]"


def as_written(mesh: Mesh, format_name: str) -> Mesh:
    """The mesh, with the `cell_numbers` that it has in a file of this format."""
    source = mesh.source or Source("")
    if source.format == format_name:
        return mesh
    return replace(mesh, source=replace(source, format=format_name, layout=None))


def holds_ids(mesh: Mesh, place: str, name: str) -> bool:
    """`place` is "point" or "cell"."""
    return (place, name) in getattr(mesh.source, "id_fields", ()) or bool(_USUAL_NAME.fullmatch(str(name)))


def drop_repeated_ids(job: Job) -> None:
    """New elements copy their integers. So ids go into a file only if they are as read, or still unique."""
    origin = job.mesh.source
    if origin is None or job.intact:
        return
    places = {"point": [job.mesh.point_data], "cell": [block.data for block in job.blocks]}
    repeated = []
    for place, tables in places.items():
        for name in dict.fromkeys(name for table in tables for name in table):
            if holds_ids(job.mesh, place, name):
                ids = joined([table[name].ravel() for table in tables if name in table])
                if ids.dtype.kind == "f" or len(np.unique(ids)) < len(ids):
                    repeated.append((place, name))
    if not repeated or origin.fingerprint == fingerprint(job.mesh, job.blocks):
        return
    job.warn(f"the ids {listed(name for _, name in repeated)} do not fit the new elements, and are left out")

    def without(place: str, table: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: rows for name, rows in table.items() if (place, name) not in repeated}

    job.mesh.point_data = without("point", job.mesh.point_data)
    job.blocks = [block._replace(data=without("cell", block.data)) for block in job.blocks]
