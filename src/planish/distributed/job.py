"""All that is settled before the first round: the input, the metric, the geometry and the constraints."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from planish.compute import Device
from planish.distributed.contents import HELD, all_listed, contents_of, own_listed, with_shared_agreed
from planish.distributed.exchange.directory import Directory
from planish.distributed.exchange.partition import balanced
from planish.distributed.exchange.placement import Placement
from planish.distributed.exchange.shard import ID, POINT, ROW, Shard, flagged, places_in
from planish.distributed.exchange.team import Team
from planish.distributed.part import Part
from planish.distributed.pieces import tables
from planish.distributed.pieces.home import in_plane, loaded, oriented, true_facets, with_kinds
from planish.distributed.pieces.metric import WholeMetric
from planish.distributed.pieces.shell import Shell
from planish.distributed.pieces.tables import FROZEN_CELL, KIND, METRIC, REASON, TURNED
from planish.domain import constraints
from planish.domain.options import Options
from planish.domain.working import FIXED
from planish.errors import PlanishError
from planish.mesh.exchange import on_host
from planish.mesh.parts import frozen_parts
from planish.metric.limits import Limits
from planish.topology.elements import ABSENT

FROZEN_VERTEX = "frozen"
PLACE = "place"  # of a cell: its number among those of all ranks, in the caller's order


def check_same(team: Team, **options: Any) -> None:
    """Ranks that were given other options would wait for each other in different places."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: plain(each) for key, each in value.items()}
        return value if value is None or (isinstance(value, Real | str) and value == value) else "..."

    first, *others = team.gather({name: plain(value) for name, value in options.items()})
    for rank, own in enumerate(others, 1):
        for name in (name for name in own if own[name] != first[name]):
            raise PlanishError(
                f"{name} must be the same on all ranks: 0 has {first[name]!r}, and {rank} {own[name]!r}"
            )


def _as_mask(frozen: Any) -> np.ndarray | None:
    if (
        frozen is None
        or isinstance(frozen, str | Mapping)
        or not (hasattr(frozen, "shape") or isinstance(frozen, list | tuple))
    ):
        return None
    is_mask = (
        "bool" in str(frozen.dtype)
        if hasattr(frozen, "shape")
        else all(isinstance(each, bool | np.bool_) for each in frozen)
    )
    return np.atleast_1d(on_host(frozen)).astype(bool) if is_mask else None


class Job:
    """Making one and calling `pose` are collective.

    Attributes:
        home: this rank's share of the input, with all its columns.
        strays: its share of the vertices that are in no cell, which pass through.
        local: `home` as a mesh by itself on the host, until `pose`.
    """

    def __init__(
        self, team: Team, part: Part, options: Options, metric: Any, limits: Limits | None = None
    ) -> None:
        self.team, self.part, self.options = team, part, options
        self.clock = team.messaging, team.waiting  # at its start, as a team may serve many jobs
        own = "frozen", "device", "threads", "geometry"
        check_same(team, **{name: value for name, value in vars(options).items() if name not in own})
        check_same(team, geometry=options.geometry and "given")
        self.placement = Placement(team, options.threads)
        self.host = self.placement.host
        self.contents, order = contents_of(team, part)
        shard, self.frame = in_plane(team, self.contents.shard)
        self.dimension = shard.points.shape[1]
        self.metric = WholeMetric(team, part.mesh, metric, limits)
        shard = self._with_mask(self.metric.packed(self.host, shard, order), order)
        first, self.cell_count = team.span(len(shard.rows))
        shard = shard.with_cells({PLACE: first + np.arange(len(shard.rows))})
        shard, self.strays = with_shared_agreed(team, shard)
        self.next_id = self.first_new_id = 1 + max(team.gather(int(self.contents.shard.ids.max(initial=0))))
        self.contents = self.contents._replace(shard=shard.emptied())
        shard, self.kinds = with_kinds(team, shard, self.contents, options.materials)
        shard = balanced(team, shard)
        self.local = loaded(self.host, shard, self.frame)
        self.home = oriented(shard, self.local)

    def _with_mask(self, shard: Shard, order: np.ndarray) -> Shard:
        """Take `frozen` as a mask of vertices or of cells, or else as tags, which any rank may give."""
        frozen, counts = self.options.frozen, (len(shard.ids), len(shard.rows))
        vertices, cells = (np.zeros(count, bool) for count in counts)
        if (mask := _as_mask(frozen)) is not None and len(mask):
            if mask.shape not in (counts[:1], counts[1:]):
                raise PlanishError(
                    f"frozen: the mask has {len(mask)} entries, but rank {self.team.rank} has {counts[0]} "
                    f"vertices and {counts[1]} cells"
                )
            # Where a rank has as many of each, the other ranks tell which is meant.
            fits = [len(mask) == count for count in counts]
        else:
            fits = [True, True]
        several = isinstance(frozen, Iterable) and not isinstance(frozen, str | Mapping)
        tags = [] if frozen is None or mask is not None else list(frozen) if several else [frozen]
        gathered = self.team.gather((fits, tags))
        self._frozen_tags = [tag for _, each in gathered for tag in each]
        if mask is not None and len(mask):
            if fits[0] and (not fits[1] or all(each[0] for each, _ in gathered)):
                vertices = mask[order]
            else:
                cells = mask
        return shard.with_vertices({FROZEN_VERTEX: vertices}).with_cells({FROZEN_CELL: cells})

    def pose(self, device: Device, options: Options, reconnecting: bool) -> None:
        team, home, source = self.team, self.home, self.part.source
        self.device, self.options, self.reconnecting = device, options, reconnecting
        reasons = team.gather(getattr(source, "fixed_topology", None))
        if reconnecting and (reason := next(filter(None, reasons), None)):
            raise PlanishError(f"the cells cannot be changed, as {reason}; smooth only moves vertices")
        facets, self.local = true_facets(team, home, self.local), None
        listed = all_listed(team, self.contents.listed)
        own_listed(team, home, {kind: table for kind, table in listed.items() if kind != "corners"})
        known = None if team.rank else getattr(source, "evidence", None), self.part.model
        self.shell = Shell(team, self.contents._replace(shard=home, listed=listed), facets, known)
        self.shell.pose(device, self.frame, options, reconnecting)
        self.shell.check_names("max_deviation", options.deviations_by_tag)
        self.metric.prepare(self.host, home, self.shell)
        self.held = device.fetch(
            self.shell.problem.constraints.vertices
        )  # the reasons of the shell's vertices

    def _reasons(self) -> tuple[np.ndarray, np.ndarray]:
        """For each home vertex; and a flag for each frozen cell."""
        home, shell = self.home, self.shell
        at_shell, cells = self.held.copy(), home.cells[FROZEN_CELL]
        shell.check_names("frozen", self._frozen_tags)
        for tag in dict.fromkeys(map(_hashable, self._frozen_tags)):
            for kind, numbers in frozen_parts(shell.mesh, self.options.materials, tag):
                if kind == "cells":
                    cells = cells | np.isin(home.cells[KIND], shell.shard.cells[KIND][numbers])
                else:
                    vertices = numbers if kind == "vertices" else getattr(shell.mesh, kind)[numbers]
                    reason = constraints.FROZEN if kind == "vertices" else constraints.FROZEN_PART
                    at_shell[vertices] = np.maximum(at_shell[vertices], reason)
        reasons = np.append(at_shell, constraints.FREE)[places_in(shell.shard.ids, home.ids)].astype(np.uint8)
        for flags, reason in (
            (home.vertices["pinned"], constraints.PINNED),
            (flagged(len(reasons), home.rows[cells]), constraints.FROZEN_PART),
            (self.metric.layers, constraints.LAYER),
            (home.vertices["required"], constraints.REQUIRED),
            (home.vertices[FROZEN_VERTEX], constraints.FROZEN),
        ):
            if flags is not None:
                reasons[flags] = np.maximum(reasons[flags], reason)
        return Directory(self.team, home.ids).reduce(reasons, np.maximum), cells

    def start(self) -> Shard:
        """The input, with the columns that the rounds need."""
        home, shell, (reasons, frozen) = self.home, self.shell, self._reasons()
        places, count = places_in(shell.shard.ids, home.ids), len(home.ids)
        classification = np.where(places == ABSENT, self.dimension, shell.classification[places]).astype(
            np.uint8
        )
        vertices = {name: home.vertices[name] for name in (ID, POINT, METRIC, *HELD) if name in home.vertices}
        vertices |= {
            tables.CLASSIFICATION: classification,
            REASON: reasons,
            tables.UNFINISHED: np.ones(count, bool),
        }
        if shell.curved:
            sliding = (
                (classification > FIXED) & (classification < self.dimension) & (reasons == constraints.FREE)
            )
            pending = (sliding & shell.problem.geometry.binding.adrift).astype(np.uint8)
            vertices |= {tables.OFFSET: shell.offsets_at(places), tables.PENDING: pending}
        names = (ROW, KIND, TURNED) if self.reconnecting else (ROW, KIND, TURNED, PLACE)
        cells = {name: home.cells[name] for name in names} | {FROZEN_CELL: frozen}
        self.next_id = self.first_new_id
        return Shard(vertices, cells, shell.boundary_in(home))


def _hashable(tag: Any) -> Any:
    if isinstance(tag, Mapping):
        raise PlanishError("frozen takes tags, names or a boolean mask, not a mapping")
    return tag
