"""The numbers that files give to vertices and elements: in fields, and in messages about a deck."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from planish.io.source import Job, Source, fingerprint, listed
from planish.mesh.blocks import joined
from planish.mesh.mesh import Mesh, host_arrays, host_mesh, to_blocks

# What VTK, Exodus, MOAB, OpenGeoSys and FLAC3D call them, where a file does not mark them as ids.
_USUAL_NAME = re.compile(r"(?i)(global|pedigree|vtkoriginal|bulk)_?(node|point|cell|element)?_?ids?|cell_ids")


def is_deck(mesh: Mesh) -> bool:
    return getattr(mesh.source, "format", None) == "Abaqus"


def cell_word(mesh: Mesh) -> str:
    """What goes before one of `cell_numbers`."""
    return "element" if is_deck(mesh) else "cell"


def cell_numbers(mesh: Mesh, cells: Sequence[int]) -> list[str]:
    """How users know these rows of `mesh.cells`: by the row, or by their number and part in a deck."""
    if not is_deck(mesh):
        return list(map(str, cells))
    from planish.io.abaqus.model import SCOPE
    from planish.io.abaqus.numbering import Numbers, given_ids

    layout = mesh.source.layout
    if (ids := given_ids(host_arrays(mesh.cells), layout)) is None:
        ids = Numbers(own := host_mesh(mesh), to_blocks(own), layout).elements[0]
    owners, chosen = layout.owners if layout else {}, ids[list(cells)].tolist()
    parts = (owners.get(each - each % SCOPE) for each in chosen)
    return [f"{each % SCOPE}" + f" of {part}" * bool(part) for each, part in zip(chosen, parts, strict=True)]


def cell_name(mesh: Mesh, cell: int) -> str:
    return f"{cell_word(mesh)} {cell_numbers(mesh, [cell])[0]}"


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
