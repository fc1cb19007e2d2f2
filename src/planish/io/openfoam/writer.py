"""Write a polyMesh, and leave nothing in or beside it that counts another mesh's cells."""

from pathlib import Path

import numpy as np

from planish.errors import PlanishError
from planish.io.openfoam import case
from planish.io.openfoam.assembly import Assembly
from planish.io.openfoam.polymesh import FILES, Folder, documents, file_in
from planish.io.openfoam.syntax import Encoding
from planish.io.source import Job, listed
from planish.mesh.solids import volumes_of

SAMPLES = 1000  # of the cells, to tell whether the points have been mirrored


def _keeps_numbering(job: Job) -> bool:
    """Whether the faces that were read still hold, so that only the points are new."""
    if not job.only_moved():
        return False
    kind, cells, *_ = max(job.blocks_of(3), key=lambda block: len(block.vertices))
    return bool((volumes_of(job.mesh.points, kind, cells[:: len(cells) // SAMPLES + 1]) < 0).mean() <= 0.5)


def _replaces_other_cells(job: Job, kept: bool) -> bool:
    folder = case.mesh_folder(job.path)
    if not kept or not file_in(folder, "owner"):
        return not kept
    try:
        return not np.array_equal(Folder(folder).labels("owner"), job.source.layout.original.faces.owner)
    except PlanishError:  # a damaged mesh may be replaced as well
        return True


def check(job: Job) -> None:
    if job.top != 3:
        raise PlanishError("OpenFOAM needs volume cells, and this is a mesh of triangles")
    kept, folder = _keeps_numbering(job), case.mesh_folder(job.path)
    if job.source.fixed_topology and not kept:
        raise PlanishError(f"only the points may change, as {job.source.fixed_topology}")
    if case.dependents(folder) and _replaces_other_cells(job, kept):
        case.refuse_renumbering(folder)


def _other_files(job: Job, folder: Path, kept: bool) -> tuple[dict[str, bytes], list[str]]:
    """Of the files that are not the mesh's own: those to write, and those to remove."""
    layout, present = job.source.layout, case.other_files(folder)
    read = layout.files if layout else {}
    written = read if kept else {}
    stale = [name for name in present if name not in written and case.NUMBERED.fullmatch(name)]
    if stale := stale if stale and _replaces_other_cells(job, kept) else []:
        job.warn(f"the files {listed(stale)} belong to the mesh that is replaced, and are removed")
    if left := sorted(read.keys() - written.keys() - set(stale)):
        job.warn(
            f"the files {listed(left)} of the old polyMesh may count its cells, and are not carried over"
        )
    if layout and layout.dependents and not kept:
        job.warn(f"{listed(layout.dependents)} of the old case do not fit; mapFields carries fields over")
    if meshes := case.other_meshes(folder):
        job.warn(f"{listed(meshes)} of this case keep their old points")
    return written, stale


def save(job: Job) -> None:
    layout, folder, kept = job.source.layout, case.mesh_folder(job.path), _keeps_numbering(job)
    points, poly = (job.mesh.points, layout.original) if kept else Assembly(job).result()
    label, scalar = 8 if job.version == "Int64" else 4, 4 if job.binary and job.stays_single() else 8
    if label == 4 and poly.faces.rows.size >= 2**31:
        raise PlanishError("the faces are too many for labels of 32 bits; choose the version Int64")
    contents = documents(points, poly, Encoding(job.binary, label, scalar))
    if layout and layout.compressed:
        contents = {f"{name}.gz": case.compressed(chunks) for name, chunks in contents.items()}
    others, stale = _other_files(job, folder, kept)
    # An old file of zones, or one with the other ending, would be read with the new ones.
    stale += [name + ending for name in FILES for ending in ("", ".gz") if name + ending not in contents]
    files = {folder / name: chunks for name, chunks in contents.items()}
    files |= {folder / name: [data] for name, data in others.items()}
    if job.path.suffix.lower() == ".foam" and not job.path.exists():
        files[job.path] = []
    case.replace(files, [folder / name for name in stale])
