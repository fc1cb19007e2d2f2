"""The input's boundary with the cells along it, of which every rank has a copy.

The serial code finds the geometry and the constraints in it, so all ranks have one model, one tolerance and
one meaning for each tag, and no cut is ever taken for a boundary.
"""

import dataclasses
import zlib
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from planish.compute import Device
from planish.distributed import evidence
from planish.distributed.contents import Contents, mesh_of, refuse
from planish.distributed.exchange.directory import Directory
from planish.distributed.exchange.shard import (
    ORIGIN,
    ROW,
    Columns,
    Shard,
    count_in_rows,
    flagged,
    merged,
    numbered,
    picked,
    places_in,
)
from planish.distributed.exchange.team import Team
from planish.distributed.pieces.home import Frame
from planish.distributed.pieces.tables import KIND, PATCH, lifted, open_input
from planish.domain.input import InputMesh
from planish.domain.materials import kinds_of, label_columns
from planish.domain.options import Options
from planish.errors import PlanishError
from planish.geometry.carried import CarriedModel
from planish.geometry.model import OFFSETS, GeometryModel
from planish.geometry.patches import Binding
from planish.io.source import Source
from planish.memory import Array
from planish.mesh.mesh import Mesh
from planish.metric.field import ISOTROPIC
from planish.problem import Problem, pose
from planish.topology.elements import ABSENT


def _cells_along(team: Team, home: Shard, facets: np.ndarray, listed: dict[str, Columns]) -> np.ndarray:
    """Those at each edge of the boundary and at each corner, and one of each kind."""
    count, dimension = len(home.ids) + 1, home.points.shape[1]
    named = {kind: flagged(count, places_in(home.ids, table[ROW]))[:-1] for kind, table in listed.items()}
    marks = Directory(team, home.ids).reduce(flagged(count - 1, facets), np.logical_or)
    marks = marks | named.get("facets", False) | named.get("edges", False)
    chosen = count_in_rows(marks, home.rows) >= dimension - 1
    if "corners" in named:
        chosen |= count_in_rows(named["corners"], home.rows) > 0
    kinds = home.cells[KIND]
    runs = np.flatnonzero(np.diff(kinds, prepend=-1))
    chosen[runs[np.unique(kinds[runs], return_index=True)[1]]] = True
    return chosen


def _input(device: Device, mesh: Mesh, facets: np.ndarray, frame: Frame) -> InputMesh:
    """`facets` may be listed too."""
    parts = [(mesh.facets, mesh.facet_tags, mesh.facet_data), (mesh.edges, mesh.edge_tags, mesh.edge_data)]
    parts = [part for part in parts if part[0] is not None]
    if mesh.facets is not None:
        sets = numbered(np.sort(np.concatenate([mesh.facets, facets]), axis=1))[1]
        facets = facets[~flagged(len(sets), sets[: len(mesh.facets)])[sets[len(mesh.facets) :]]]
    listed = [np.asarray(part[0]) for part in parts]
    labels, first = device.zeros(sum(map(len, listed)), np.int64), 0
    for rows, (_, tags, data) in zip(listed, parts, strict=True):
        kinds_of(device, label_columns(mesh, tags, data), labels[first : first + len(rows)])
        first += len(rows)
    return dataclasses.replace(open_input(device, mesh, [*listed, facets], frame.box), labels=labels)


class Shell:
    """Making one and calling `pose` are collective.

    Attributes:
        shard: without a boundary.
        listed: all the listed elements.
        problem: on the shell. Its elements are the `ORIGIN` of the pieces' boundary elements.
    """

    def __init__(
        self, team: Team, home: Contents, facets: np.ndarray, known: tuple[Any, CarriedModel | None]
    ) -> None:
        """`home` has all the listed elements. `known` are this rank's evidence and its share of a model."""
        own = home.shard.select(_cells_along(team, home.shard, facets, home.listed))
        shards, rows, evidences, models = zip(
            *team.gather((own, home.shard.ids[facets], *known)), strict=True
        )
        self._team, self.shard, self.listed = team, merged(shards), home.listed
        ids, self._attributes = self.shard.ids, home.attributes
        self._facets, self._known = (
            places_in(ids, np.concatenate(rows)),
            (evidences[0], evidence.model_in(ids, list(models))),
        )

    def pose(self, device: Device, frame: Frame, options: Options, reconnecting: bool) -> None:
        shard, listed = self.shard, dict(self.listed)
        if "corners" in listed:  # some may be in no cell
            listed["corners"] = picked(
                listed["corners"], places_in(shard.ids, listed["corners"][ROW][:, 0]) >= 0
            )
        mesh = mesh_of(Contents(shard, listed, self._attributes), model=self._known[1])
        mesh.points = lifted(mesh.points, frame.height)
        mesh.source = Source("", evidence=evidence.in_mesh(self._known[0], mesh, shard.ids))
        given = _input(device, mesh, self._facets, frame)
        self.problem: Problem = pose(
            given, dataclasses.replace(options, frozen=None), ISOTROPIC, reconnecting
        )
        binding = self.problem.geometry.binding
        rows = device.fetch(binding.input.elements[given.cell_count : binding.input.element_count])
        self.classification = device.fetch(binding.classification)
        if len(set(self._team.gather(zlib.crc32(rows.tobytes() + self.classification.tobytes())))) > 1:
            raise PlanishError("the ranks have found different ridges; run on nodes with the same processors")
        origins, (places, first) = (
            np.arange(given.cell_count, binding.input.element_count),
            binding.places_of_input(),
        )
        self.boundary = {ROW: rows[:, :-1], ORIGIN: origins.astype(np.int32)}
        self.boundary[PATCH] = (device.fetch(places)[origins] - first).astype(np.int32)

    @property
    def mesh(self) -> Mesh:
        return self.problem.input.mesh

    @property
    def curved(self) -> bool:
        return self.problem.geometry.patches is not None

    def offsets_at(self, places: np.ndarray) -> np.ndarray:
        """Those of a level set's interface, for vertices at these places in the shell, or ABSENT."""
        given, offsets = self.problem.input, np.zeros((len(places), self.problem.input.space))
        if self.problem.geometry.straddled is not None:
            known = given.device.fetch(self.problem.working_mesh()[OFFSETS])
            offsets[places != ABSENT] = known[places[places != ABSENT]]
        return offsets

    def check_names(self, keyword: str, tags: Iterable[Any]) -> None:
        """Sets of nodes that reach into the volume are not in the shell."""
        names, top = {tag for tag in tags if isinstance(tag, str)}, self.problem.input.dimension
        for group in self.mesh.groups:
            inner = (group.nodal and group.dimension == top) or (group.dimension == 0 and group.label)
            if inner and group.name in names:
                refuse(f"{keyword}: the set of nodes {group.name!r}")

    def boundary_in(self, shard: Shard) -> Columns:
        """The elements that have all their vertices there."""
        places = np.append(places_in(shard.ids, self.shard.ids), ABSENT).astype(np.int32)
        rows = places[self.boundary[ROW]]
        return picked(
            self.boundary | {ROW: rows}, ((rows != ABSENT) | (self.boundary[ROW] == ABSENT)).all(axis=1)
        )

    @cached_property
    def _extended(self) -> GeometryModel:
        """With one more patch, which is flat, for the cuts."""
        model, device = self.problem.geometry, self.problem.input.device
        options = dataclasses.replace(model.options, materials=None)
        if not model.patches:
            return dataclasses.replace(model, options=options)
        blanks = {"partners": ABSENT, "ranks": 0, "control_points": 0.0, "tolerances": 1.0}
        tables: dict[str, Any] = {}
        for name, blank in blanks.items():
            table = getattr(model.patches, name)
            tables[name] = device.clone(table, len(table) + 1)
            tables[name][len(table) :].fill(blank)
        return GeometryModel(model.binding, model.patches._replace(first=0, **tables), options)

    @property
    def flat_patch(self) -> int:
        return len(self._extended.patches.ranks) - 1 if self._extended.patches else 0

    def model_for(self, mesh: InputMesh, classification: Array, places: Array) -> GeometryModel:
        """The geometry, for another mesh on it."""
        whole = self._extended
        model = dataclasses.replace(
            whole, binding=Binding(mesh, classification, whole.binding.patches, places)
        )
        if whole.patches:
            vars(model)["curvature_metric"] = whole.curvature_metric
        return model
