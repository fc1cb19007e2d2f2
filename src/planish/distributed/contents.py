"""Between a `Part` and tables that have the same columns on every rank."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from planish.distributed.exchange.directory import Directory
from planish.distributed.exchange.shard import (
    ID,
    ORIGIN,
    POINT,
    ROW,
    Columns,
    Shard,
    first_copies,
    flagged,
    numbered,
    picked,
    places_in,
    stacked,
)
from planish.distributed.exchange.team import Team, together
from planish.distributed.part import Part
from planish.domain.checks import LARGEST_COORDINATE, checked_mesh, checked_vertices
from planish.errors import PlanishError
from planish.mesh.exchange import on_host
from planish.mesh.mesh import Mesh, host_mesh
from planish.topology.elements import ABSENT

LARGEST_ID = 2**62  # which leaves room for those of new vertices
SAME_PLACE = 1e-6  # of the largest coordinate: two ranks may have computed a vertex in single precision
TAG, NUMBER, FIELD = "tag", "number", "field"  # the column of a field is (FIELD, its name)
HELD = "pinned", "required"  # columns of flags
LISTED = "facets", "edges", "corners"


class Contents(NamedTuple):
    """A shard without boundary, whose vertices need not all be in cells; and the listed elements, by id."""

    shard: Shard
    listed: dict[str, Columns]
    attributes: dict[str, Any]  # the `groups` and `labels` of the mesh


@contextmanager
def team_of(part: Part) -> Iterator[Team]:
    with together(getattr(part, "comm", None)) as team:
        if not isinstance(part, Part):
            raise PlanishError(f"expected a planish.distributed.Part, not {type(part).__name__}")
        yield team


def fields_in(table: Columns) -> dict[str, np.ndarray]:
    return {name[1]: column for name, column in table.items() if isinstance(name, tuple)}


def as_columns(fields: dict[str, np.ndarray]) -> Columns:
    return {(FIELD, name): column for name, column in fields.items()}


def refuse(what: str) -> None:
    raise PlanishError(f"{what} cannot be handled on many ranks; use one process, without --mpi")


def _checked_ids(team: Team, part: Part, count: int) -> np.ndarray:
    ids = on_host(() if part.ids is None else part.ids)
    if ids.shape != (count,) or (count and ids.dtype.kind not in "iu"):
        raise PlanishError(
            f"ids must be one integer for each of the {count} vertices of rank {team.rank}, "
            f"not {ids.dtype} of the shape {ids.shape}"
        )
    if count and not 0 <= ids.min() <= ids.max() <= LARGEST_ID:
        raise PlanishError(f"ids must be from 0 to 2⁶², but rank {team.rank} has {ids.min()} to {ids.max()}")
    return ids.astype(np.int64)


def _tables(team: Team, part: Part) -> dict[str, Columns]:
    """Those that have rows. Cells count this rank's vertices in the caller's order."""
    mesh = host_mesh(checked_mesh(part.mesh))
    for what, found in (
        ("second-order cells", mesh.mid_nodes is not None),
        ("periodic boundaries", mesh.periodic is not None and len(mesh.periodic)),
        *((f"{block.kind} elements", len(block.vertices)) for block in mesh.blocks),
    ):
        if found:
            refuse(what)
    count, where = len(mesh.points), f"of rank {team.rank}"
    ids = _checked_ids(team, part, count)
    tables = {
        "vertices": {ID: ids, POINT: mesh.points.astype(np.float64, copy=False)} | as_columns(mesh.point_data)
    }
    for name in HELD:
        given = () if getattr(mesh, name) is None else getattr(mesh, name)
        tables["vertices"][name] = flagged(count, checked_vertices(f"{name} {where}", given, count))
    for kind in ("cells", *LISTED):
        if (rows := getattr(mesh, kind)) is None or not len(rows):
            continue
        if not 0 <= rows.min() <= rows.max() < count:
            checked_vertices(f"the {kind} {where}", rows, count)
        table = {ROW: rows if kind == "cells" else ids[rows].reshape(len(rows), -1)}
        tags = mesh.tags if kind == "cells" else getattr(mesh, f"{kind[:-1]}_tags")
        numbers = (part.numbers or {}).get(kind)
        table |= {
            name: np.asarray(each) for name, each in ((TAG, tags), (NUMBER, numbers)) if each is not None
        }
        if len(table.get(NUMBER, rows)) != len(rows):
            raise PlanishError(f"the numbers of the {kind} {where} do not fit those; set numbers to None")
        tables[kind] = table | as_columns(getattr(mesh, f"{kind[:-1]}_data"))
    return tables if count else {}


def _described(table: Columns) -> dict[Any, tuple[int, ...]]:
    return {name: column.shape[1:] for name, column in table.items()}


def _common_form(kind: str, forms: dict[int, Columns]) -> Columns:
    """From each rank's table without its rows."""
    (first, form), *others = forms.items()
    for rank, other in others:
        if odd := set(_described(form).items()) ^ set(_described(other).items()):
            name = min(odd, key=str)[0]
            what = f"field {name[1]!r}" if isinstance(name, tuple) else {ROW: "shape"}.get(name, f"{name}s")
            raise PlanishError(
                f"the {kind} of ranks {first} and {rank} differ in their {what}; all must be alike"
            )
    return stacked(list(forms.values()))


def no_boundary(corners: int) -> Columns:
    return {ROW: np.empty((0, corners - 1), np.int32), ORIGIN: np.empty(0, np.int32)}


def _check_points(team: Team, vertices: Columns) -> None:
    ids, points = vertices[ID], vertices[POINT]
    if len(twice := ids[1:][ids[1:] == ids[:-1]]):
        raise PlanishError(f"rank {team.rank} has two vertices with the id {twice[0]}")
    if len(wild := np.flatnonzero(~(np.abs(points) <= LARGEST_COORDINATE).all(axis=1))):
        raise PlanishError(
            f"the vertex with the id {ids[wild[0]]} is at {tuple(points[wild[0]].tolist())}: "
            f"coordinates must be finite, and at most {LARGEST_COORDINATE:g} in size"
        )


def contents_of(team: Team, part: Part) -> tuple[Contents, np.ndarray]:
    """And for each of its vertices, the caller's number."""
    tables = {} if part.mesh is None else _tables(team, part)
    own = {kind: picked(table, np.empty(0, int)) for kind, table in tables.items()}
    named = (part.mesh.groups, part.mesh.labels) if part.mesh else ((), ())
    forms, groups, labels = zip(*team.gather((own, *named)), strict=True)
    if not any("cells" in each for each in forms):
        raise PlanishError("the mesh has no triangles or tetrahedra on any rank")
    for kind in ("vertices", "cells", *LISTED):
        if found := {rank: each[kind] for rank, each in enumerate(forms) if kind in each}:
            form = _common_form(kind, found)
            table = tables.get(kind, form)
            tables[kind] = {name: table[name].astype(blank.dtype, copy=False) for name, blank in form.items()}
    order = np.argsort(tables["vertices"][ID], kind="stable")
    vertices, cells, old_to_new = (
        picked(tables["vertices"], order),
        tables["cells"],
        np.empty(len(order), np.int32),
    )
    old_to_new[order] = np.arange(len(order))
    _check_points(team, vertices)
    shard = Shard(vertices, cells | {ROW: old_to_new.take(cells[ROW])}, no_boundary(cells[ROW].shape[1]))
    attributes = {
        name: tuple(dict.fromkeys(item for each in given for item in each))
        for name, given in (("groups", groups), ("labels", labels))
    }
    return Contents(shard, {kind: tables[kind] for kind in LISTED if kind in tables}, attributes), order


def with_shared_agreed(team: Team, shard: Shard) -> tuple[Shard, Shard]:
    """The cells with the vertices that they use, and this rank's share of the vertices that no cell uses.

    A shared vertex has its owner's values, and each flag that any rank gives it.
    """
    directory, used = Directory(team, shard.ids), flagged(len(shard.ids), shard.rows)
    places = np.flatnonzero(directory.shared())
    directory, vertices = Directory(team, shard.ids[places]), {}
    for name, column in shard.vertices.items():
        own, is_flag = column[places], column.dtype == bool and not isinstance(name, tuple)
        agreed = directory.reduce(own, np.logical_or) if is_flag else directory.best(own)
        vertices[name] = column.copy()
        vertices[name][places] = agreed
    gaps = np.abs(vertices[POINT] - shard.points)[places].max(axis=1, initial=0.0)
    extent = max(team.gather(float(np.abs(shard.points).max(initial=0.0))))
    if len(apart := places[gaps > SAME_PLACE * extent]):
        here, there = (tuple(points[apart[0]].tolist()) for points in (shard.points, vertices[POINT]))
        raise PlanishError(
            f"the vertex with the id {shard.ids[apart[0]]} is at {here} on rank {team.rank}, but at {there} "
            "on another; ids must name the same vertex on all ranks"
        )
    stray = ~used
    stray[places] = ~directory.reduce(used[places], np.logical_or) & (directory.owners() == team.rank)
    shard = shard._replace(vertices=vertices)
    in_cells = shard if used.all() else shard.select(np.arange(len(shard.rows)))
    return in_cells, shard.emptied()._replace(vertices=picked(vertices, stray))


def all_listed(team: Team, listed: dict[str, Columns]) -> dict[str, Columns]:
    """Those of all ranks. One that several ranks list with the same tag counts once."""
    gathered, result = team.gather(listed), {}
    for kind in listed:
        table = stacked([each[kind] for each in gathered])
        if NUMBER in table:
            result[kind] = picked(table, np.unique(table[NUMBER], return_index=True)[1])
        else:
            keys = np.column_stack([np.sort(table[ROW], axis=1), *([table[TAG]] if TAG in table else [])])
            result[kind] = picked(table, np.sort(numbered(keys)[0]))
    return result


def on_cells(shard: Shard, ids: np.ndarray) -> np.ndarray:
    """Which of these rows of ids are on a cell of the shard; or for single vertices, in the shard at all."""
    rows = places_in(shard.ids, ids)
    near = np.flatnonzero((rows != ABSENT).all(axis=1))
    return near if ids.shape[1] == 1 else near[np.unique(shard.incidences(rows[near])[0])]


def own_listed(team: Team, shard: Shard, listed: dict[str, Columns]) -> dict[str, Columns]:
    """Of `all_listed`, those for which this is the lowest rank that has a cell at them."""
    result = {}
    for kind, table in listed.items():
        found = on_cells(shard, table[ROW])
        found = found[first_copies(team, found[:, None])]
        if team.sum(len(found)) < len(table[ROW]):
            refuse(f"{kind} that are on no cell, such as beams,")
        result[kind] = picked(table, found)
    return result


def mesh_of(contents: Contents, **attributes: Any) -> Mesh:
    shard = contents.shard
    given: dict[str, Any] = {"point_data": fields_in(shard.vertices), "cell_data": fields_in(shard.cells)}
    given |= {name: np.flatnonzero(shard.vertices[name]) for name in HELD if shard.vertices[name].any()}
    for kind, table in contents.listed.items():
        rows = places_in(shard.ids, table[ROW]).astype(np.int32)
        given |= {kind: rows[:, 0] if kind == "corners" else rows, f"{kind[:-1]}_data": fields_in(table)}
        attributes[f"{kind[:-1]}_tags"] = table.get(TAG)
    return Mesh(
        shard.points, shard.rows, tags=shard.cells.get(TAG), **given, **contents.attributes, **attributes
    )


def part_of(team: Team, contents: Contents, **attributes: Any) -> Part:
    """`attributes` are further ones of the mesh."""
    ids = contents.shard.ids
    shared, owners = Directory(team, ids).neighbours(), np.full(len(ids), team.rank, np.int32)
    for rank, vertices in shared.items():
        owners[vertices] = np.minimum(owners[vertices], rank)
    tables = {"cells": contents.shard.cells} | contents.listed
    numbers = {kind: table[NUMBER] for kind, table in tables.items() if NUMBER in table}
    return Part(
        mesh_of(contents, **attributes),
        ids,
        team.given,
        owners=owners,
        shared=shared,
        numbers=numbers or None,
    )


def consecutive_ids(team: Team, part: Part) -> np.ndarray:
    """For a part from `part_of`: ids from 0 without gaps, with those that a rank owns in one run."""
    owned = np.asarray(part.owners == team.rank)
    ids = team.span(int(owned.sum()))[0] + np.cumsum(owned) - 1
    letters = {rank: ids[vertices] for rank, vertices in (part.shared or {}).items() if rank > team.rank}
    for rank, theirs in team.deliver(letters).items():
        vertices = (part.shared or {})[rank]
        chosen = np.asarray(part.owners)[vertices] == rank
        ids[vertices[chosen]] = theirs[chosen]
    return ids
