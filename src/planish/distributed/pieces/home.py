"""The input of a job, checked, oriented and shared out evenly. Metrics and fields are read in it."""

from typing import Any, NamedTuple

import numpy as np

from planish.compute import Device
from planish.distributed.contents import FIELD, TAG, Contents, fields_in, refuse
from planish.distributed.exchange.directory import Directory, judged, starts_of_runs
from planish.distributed.exchange.shard import POINT, ROW, Columns, Shard, numbered, picked, stacked
from planish.distributed.exchange.team import Team
from planish.distributed.pieces.tables import KIND, TURNED, lifted
from planish.domain.input import PLANAR, InputMesh, load
from planish.domain.materials import FEWEST_NUMBERED_CELLS
from planish.errors import PlanishError, TangleError
from planish.mesh.mesh import Mesh
from planish.mesh.parts import material_tags

CUT, FACET, FOLDED, CROWDED = range(4)  # what a side of a rank's cells may turn out to be


class Frame(NamedTuple):
    box: np.ndarray  # of the whole mesh, in the caller's coordinates
    height: float | None  # of a planar mesh that has three


class Kinds(NamedTuple):
    """The materials, with their tags and labels. `numbering` names those that only number the cells."""

    columns: Columns
    total: int
    numbering: list[Any]

    def totals(
        self, team: Team, materials: str | None, kinds: np.ndarray, values: np.ndarray
    ) -> dict[int | None, float]:
        """Sums over the cells of all ranks, by the tags or by the field `materials`."""
        tags = self.columns.get(TAG if materials is None else (FIELD, materials))
        names, slots = np.unique(
            np.zeros(self.total, int) if tags is None else tags.ravel(), return_inverse=True
        )
        sums = team.sum(np.bincount(slots.take(kinds), values, len(names)))
        return dict(zip([None] if tags is None else names.tolist(), sums.tolist(), strict=True))


def in_plane(team: Team, shard: Shard) -> tuple[Shard, Frame]:
    """Triangles with two coordinates."""
    points = shard.points
    bounds = np.array(team.gather((points.min(axis=0, initial=np.inf), points.max(axis=0, initial=-np.inf))))
    box = np.array([bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)])
    if not (extent := box[1] - box[0]).any():
        raise PlanishError(f"the mesh has no extent: all its vertices are at {tuple(box[0].tolist())}")
    if points.shape[1] < shard.rows.shape[1]:
        return shard, Frame(box, None)
    if extent[2] > PLANAR * max(extent.max(), abs(box[0, 2])):
        refuse("surfaces")
    return shard.with_vertices({POINT: points[:, :2].copy()}), Frame(box, float(box[0, 2]))


def _numbers_cells(team: Team, column: np.ndarray) -> bool:
    repeats = not starts_of_runs(column).all() or not starts_of_runs(np.sort(column)).all()
    if team.any(repeats) or team.sum(len(column)) < FEWEST_NUMBERED_CELLS:
        return False
    return not team.any(Directory(team, column.astype(np.int64)).shared().any())


def with_kinds(team: Team, shard: Shard, contents: Contents, materials: str | None) -> tuple[Shard, Kinds]:
    cells, (groups, labels) = shard.cells, map(contents.attributes.get, ("groups", "labels"))
    material_tags(Mesh(shard.points, shard.rows, cell_data=fields_in(cells)), materials)
    names = [name for name in (TAG, *((FIELD, label) for label in labels or ())) if name in cells]
    named = any(
        (group.name or group.values) and group.dimension == shard.points.shape[1] for group in groups or ()
    )
    numbering = [] if named else [name for name in names if _numbers_cells(team, cells[name].ravel())]
    names = [name for name in names if name not in numbering] + [(FIELD, materials)] * (materials is not None)
    columns = {name: cells[name] for name in names}

    def keys_of(table: Columns, count: int) -> np.ndarray:
        return np.column_stack([np.zeros(count, np.int8), *table.values()])

    keys = keys_of(columns, len(shard.rows))
    fresh = starts_of_runs(keys)  # materials come in long runs
    firsts, local = numbered(keys[fresh])
    gathered = team.gather((len(firsts), picked(columns, np.flatnonzero(fresh)[firsts])))
    counts, table = [count for count, _ in gathered], stacked([each for _, each in gathered])
    firsts, kinds = numbered(keys_of(table, sum(counts)))
    own = kinds[sum(counts[: team.rank]) + local].astype(np.int32)[np.cumsum(fresh) - 1]
    return shard.with_cells({KIND: own}), Kinds(picked(table, firsts), len(firsts), numbering)


def loaded(device: Device, shard: Shard, frame: Frame) -> InputMesh | None:
    """By itself, as if all its sides were boundary."""
    if not len(shard.rows):
        return None
    mesh = Mesh(lifted(shard.points, frame.height), shard.rows, cell_data={KIND: shard.cells[KIND]})
    try:
        return load(device, mesh, KIND)
    except PlanishError as error:
        low, high = (tuple(end(shard.points, axis=0).tolist()) for end in (np.min, np.max))
        raise PlanishError(f"among the cells from {low} to {high}, counted from 0: {error}") from None


def oriented(shard: Shard, mesh: InputMesh | None) -> Shard:
    if mesh is None:
        return shard.with_cells({TURNED: np.empty(0, np.uint8)})
    return shard.with_cells({ROW: mesh.device.fetch(mesh.cells), TURNED: mesh.device.fetch(mesh.turned)})


def _judge_sides(rows: np.ndarray) -> np.ndarray:
    """Each row has a side's ascending ids, whether it is a permutation of those, and the kind of its cell."""
    firsts, sets = numbered(rows[:, :-2])
    counts, rivals = np.bincount(sets)[sets], rows[firsts[sets]]
    alike = np.bincount(sets, rows[:, -1] == rivals[:, -1])[sets] == 2
    verdicts = np.where(alike | (np.arange(len(rows)) != firsts[sets]), CUT, FACET)
    verdicts[(counts == 2) & (np.bincount(sets, rows[:, -2])[sets] != 1)] = FOLDED
    return np.where(counts > 2, CROWDED, verdicts)


def true_facets(team: Team, shard: Shard, mesh: InputMesh | None) -> np.ndarray:
    """Of the whole mesh's boundary and interfaces, those that this rank answers for."""
    width = shard.points.shape[1]
    sides = np.empty((0, width), np.int32)
    if mesh is not None:
        sides = mesh.device.fetch(mesh.elements[mesh.cell_count : mesh.facets_end])[:, :width]
    doubtful = np.flatnonzero(Directory(team, shard.ids).shared()[sides].all(axis=1))
    rows, (places, cells) = sides[doubtful], shard.incidences(sides[doubtful])
    kinds = np.empty(len(rows), np.int64)
    kinds[places] = shard.cells[KIND][cells]
    odd = sum(rows[:, i] > rows[:, j] for j in range(width) for i in range(j)) % 2
    verdicts = judged(team, np.column_stack([shard.ids[np.sort(rows, axis=1)], odd, kinds]), _judge_sides)
    if len(wrong := np.flatnonzero(verdicts > FACET)):
        place = ", ".join(f"{x:.6g}" for x in shard.points[rows[wrong[0]]].mean(axis=0))
        if verdicts[wrong[0]] == FOLDED:
            raise TangleError(
                f"the cells at ({place}) are inverted or on two ranks; repair them in one process"
            )
        raise PlanishError(
            f"three or more cells share the facet at ({place}); give each cell to one rank only"
        )
    return np.delete(sides, doubtful[verdicts == CUT], axis=0)
