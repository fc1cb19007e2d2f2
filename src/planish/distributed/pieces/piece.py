"""The cells that one rank works on in one round. The facets on its cuts are flat and held."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from planish.adaptation.compaction import live_vertices
from planish.adaptation.export import extract
from planish.compute.rows import arange, gather
from planish.distributed.exchange.shard import ID, ORIGIN, POINT, ROW, Columns, Shard, count_in_rows, picked
from planish.distributed.job import Job
from planish.distributed.pieces import tables
from planish.distributed.pieces.tables import FROZEN_CELL, KIND, PATCH, REASON, lifted, open_input
from planish.domain import working
from planish.domain.attributes import Attribute
from planish.domain.constraints import FROZEN, FROZEN_PART, Constraints, with_more
from planish.domain.input import InputMesh
from planish.domain.working import WorkingMesh
from planish.errors import TangleError
from planish.geometry.model import OFFSETS, PENDING
from planish.geometry.patches import PLACES
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.metric.field import MetricField
from planish.metric.isotropic import metric_rows
from planish.problem import Problem
from planish.topology.elements import ABSENT
from planish.topology.facets import add_boundary_facets

Pool = Callable[[int, float], tuple[int, float]]


class Piece(NamedTuple):
    shard: Shard  # which may be empty
    cut: np.ndarray  # for each vertex, whether it has cells elsewhere


@dataclass(frozen=True)
class PieceProblem(Problem):
    """The last check is left to the whole mesh."""

    carried: tuple[tuple[Attribute, Array], ...] = ()  # from earlier rounds
    pool: Pool | None = None
    shell_input: InputMesh | None = None

    @property
    def whole_input(self) -> InputMesh:
        return self.shell_input or self.input

    def working_mesh(self) -> WorkingMesh:
        work = super().working_mesh()
        for attribute, values in self.carried:
            work.add(attribute, values)
        return work

    def in_all(self, cells: int, expected: float) -> tuple[int, float]:
        return self.pool(cells, expected) if self.pool else (cells, expected)

    def after_check(self, work: WorkingMesh) -> None:
        return None


def _input(job: Job, shard: Shard) -> InputMesh:
    """Its elements are the cells, the shard's boundary, and the facets on the cuts."""
    whole, rows, tags = job.shell.problem.input, shard.boundary[ROW], None
    if whole.mesh.facet_tags is not None:  # a projection may ask for them
        origins = np.minimum(shard.boundary[ORIGIN] - whole.cell_count, len(whole.mesh.facet_tags))
        tags = np.append(whole.mesh.facet_tags, 0)[origins]
    kinds = shard.cells[KIND] if job.kinds.total > 1 else None
    mesh = Mesh(lifted(shard.points, job.frame.height), shard.rows, tags=kinds, facets=rows, facet_tags=tags)
    given = open_input(job.device, mesh, [rows], job.frame.box)
    if (cell := add_boundary_facets(given.topology, given.cell_count, None)) is not None:
        place = tuple(shard.points[shard.rows[cell]].mean(axis=0).tolist())
        raise TangleError(f"the cells at {place} are inverted; repair them in one process")
    materials = None if kinds is None else job.device.borrow(kinds.astype(np.int64))
    return dataclasses.replace(given, materials=materials, facets_end=given.element_count)


def by_element(mesh: InputMesh, cells: np.ndarray | float, boundary: np.ndarray, cuts: float) -> np.ndarray:
    """One value for each element of a piece's input."""
    values = np.full(mesh.element_count, cuts, boundary.dtype)
    values[: mesh.cell_count], values[mesh.cell_count :][: len(boundary)] = cells, boundary
    return values


def pose_piece(job: Job, piece: Piece) -> PieceProblem | None:
    """Collective. None if the piece is empty."""
    mesh = _input(job, piece.shard) if len(piece.shard.rows) else None
    metric, background_cells = job.metric.field_for(piece.shard, mesh)
    return None if mesh is None else _posed(job, piece, mesh, metric, background_cells)


def pose_as_it_is(job: Job, piece: Piece) -> PieceProblem:
    """In the metric that its vertices have last followed."""
    metric = MetricField(job.device, job.device.borrow(piece.shard.vertices[tables.METRIC]))
    return _posed(job, piece, _input(job, piece.shard), metric, None)


def _posed(
    job: Job, piece: Piece, mesh: InputMesh, metric: MetricField | None, background_cells: Array | None
) -> PieceProblem:
    shard, device, shell = piece.shard, job.device, job.shell
    places = device.borrow(by_element(mesh, 0, shard.boundary[PATCH], shell.flat_patch))
    geometry = shell.model_for(mesh, device.borrow(shard.vertices[tables.CLASSIFICATION]), places)
    reasons, elements = device.borrow(shard.vertices[REASON].astype(np.int32)), None
    if job.reconnecting:
        frozen = FROZEN * shard.cells[FROZEN_CELL].astype(np.uint8)
        elements = device.borrow(by_element(mesh, frozen, frozen[:0], 0))
    cut = device.borrow(np.flatnonzero(piece.cut).astype(np.int32))
    constraints = with_more(mesh, None, Constraints(reasons, elements, reasons), cut, FROZEN_PART)
    carried = [] if background_cells is None else [(working.BACKGROUND_CELLS, background_cells)]
    if shell.curved:
        carried += [(OFFSETS, device.borrow(shard.vertices[tables.OFFSET]))]
        carried += [(PENDING, device.borrow(shard.vertices[tables.PENDING] * ~piece.cut))]
    return PieceProblem(
        mesh, None, geometry, metric, constraints, carried=tuple(carried), shell_input=shell.problem.input
    )


def vertex_state(work: WorkingMesh, shard: Shard) -> dict[str, Array]:
    """The working arrays that the shard has columns for."""
    state = {POINT: work.points, tables.CLASSIFICATION: work.classification}
    if tables.METRIC in shard.vertices:
        state[tables.METRIC] = metric_rows(work)
    if tables.OFFSET in shard.vertices:
        state |= {tables.OFFSET: work[OFFSETS], tables.PENDING: work[PENDING]}
    return state


def moved(piece: Piece, work: WorkingMesh) -> Shard:
    """What smoothing has made of it."""
    shard, columns = piece.shard, {}
    for name, table in vertex_state(work, shard).items():
        columns[name] = work.device.fetch(table[: len(shard.ids)]).copy()
        columns[name][piece.cut] = shard.vertices[name][piece.cut]
    return shard.with_vertices(columns | {tables.UNFINISHED: piece.cut & shard.vertices[tables.UNFINISHED]})


def remeshed(piece: Piece, work: WorkingMesh, further: dict[str, Array]) -> tuple[Shard, np.ndarray]:
    """What reconnecting has made of it, and its new flags of the cut. New vertices come last, without ids.

    `further` has columns for the working vertices, which those on the cuts take too.
    """
    shard, device, numbered = piece.shard, work.device, work.view()
    numbered.attributes[working.PARENTS] = arange(device, work.element_count)
    new, _ = extract(numbered, numbers := live_vertices(numbered))
    origins = device.fetch(new.vertex_origins)
    order = np.argsort(origins.view(np.uint32), kind="stable")
    origins, numbers = origins[order], device.borrow(device.fetch(numbers)[order])
    old_to_new = np.full(len(order) + 1, ABSENT, np.int32)
    old_to_new[order] = np.arange(len(order))

    kept, cut = origins != ABSENT, np.append(piece.cut, False)[origins]
    vertices: Columns = picked(shard.vertices, origins)
    for column in vertices.values():
        column[~kept] = 0
    vertices[ID][~kept] = ABSENT
    vertices[tables.UNFINISHED] &= cut
    for name, table in vertex_state(work, shard).items():
        values = device.fetch(gather(device, table, numbers))
        values[cut], vertices[name] = vertices[name][cut], values
    vertices |= {name: device.fetch(gather(device, table, numbers)) for name, table in further.items()}

    parents = (
        device.fetch(gather(device, work[working.PARENTS], each))
        for each in (new.cell_origins, new.boundary_origins)
    )
    inherited = {name: column for name, column in shard.cells.items() if name != ROW}
    cells = picked(inherited, next(parents)) | {ROW: old_to_new.take(device.fetch(new.cells))}
    ancestors = next(parents) - len(shard.rows)
    true = ancestors < len(shard.boundary[ROW])
    boundary = picked(shard.boundary, ancestors[true]) | {
        ROW: old_to_new[device.fetch(new.boundary)[true, :-1]]
    }
    if PLACES in work.attributes:
        boundary[PATCH] = device.fetch(gather(device, work[PLACES], new.boundary_origins))[true]
    return Shard(vertices, cells, boundary), cut


def beside_cuts(shard: Shard, cut: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Those unfinished on the cut, and those that are `far` from good and joined to it by others that are."""
    reached = cut & (far | shard.vertices[tables.UNFINISHED])
    rows = shard.rows[count_in_rows(far & ~reached, shard.rows) > 0]
    while (touched := count_in_rows(reached, rows) > 0).any():
        vertices, rows = rows[touched].ravel(), rows[~touched]
        reached[vertices[far[vertices]]] = True
    return reached
