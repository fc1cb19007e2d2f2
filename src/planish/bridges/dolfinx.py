"""Adapt a mesh of DOLFINx 0.11, with its tags and its functions, on one rank or many."""

from collections.abc import Iterable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from planish import distributed
from planish.distributed.exchange.team import Team, together
from planish.errors import PlanishError
from planish.mesh.mesh import Group, Mesh

UNTAGGED = np.iinfo(np.int64).min
# A new point may be outside the old mesh by what the boundary has moved, of which only samples are measured,
# and by the rounding of its coordinates.
OVER_DEVIATION, ROUNDINGS = 2.0, 1000

_models = WeakKeyDictionary[
    Any, Any
]()  # the geometry that each result has kept to, so that a loop does not drift


class Adapted(NamedTuple):
    mesh: Any
    tags: Any
    functions: Any


def _kinds(top: int) -> dict[int, str]:
    """What a `Mesh` calls the entities of each dimension."""
    return {0: "corners", 1: "edges", top - 1: "facets", top: "cells"}


def _label(number: int) -> str:
    return f"tags {number}"


def _as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _like(items: list[Any], given: Any) -> Any:
    """One for one, and a list for a list."""
    return items if isinstance(given, list | tuple) else next(iter(items), None)


def _check(mesh: Any, tags: list[Any], functions: Iterable[Any]) -> None:
    import dolfinx

    if mesh.topology.cell_name() not in ("triangle", "tetrahedron") or mesh.geometry.cmaps[0].degree != 1:
        raise PlanishError(
            f"the mesh must have straight triangles or tetrahedra, not cells of the type "
            f"{mesh.topology.cell_name()} and the degree {mesh.geometry.cmaps[0].degree}"
        )
    for number, each in enumerate(tags):
        if not isinstance(each, dolfinx.mesh.MeshTags) or each.topology is not mesh.topology._cpp_object:
            raise PlanishError(f"tags: item {number} is not a MeshTags of this mesh")
        if each.values.dtype.kind not in "iu":
            raise PlanishError(f"tags: item {number} must hold integers, not {each.values.dtype}")
    for each in functions:
        if not isinstance(each, dolfinx.fem.Function):
            raise PlanishError(f"functions: expected a dolfinx.fem.Function, not {type(each).__name__}")
        if each.function_space.mesh._cpp_object is not mesh._cpp_object:
            raise PlanishError(f"the function {each.name!r} belongs to another mesh")


def _part(mesh: Any, tags: list[Any]) -> distributed.Part:
    """Each set of tags is a label, so that several may overlap."""
    from dolfinx.mesh import entities_to_geometry

    top, given = mesh.topology.dim, dict[str, Any]()
    owned = np.arange(mesh.topology.index_map(top).size_local, dtype=np.int32)
    for dimension in sorted({top, *(each.dim for each in tags)}):
        kind, own = (
            _kinds(top)[dimension],
            {_label(k): each for k, each in enumerate(tags) if each.dim == dimension},
        )
        mesh.topology.create_connectivity(dimension, top)
        mesh.topology.create_connectivity(top, dimension)
        entities = (
            owned if dimension == top else np.unique(np.concatenate([each.indices for each in own.values()]))
        )
        rows, data = entities_to_geometry(mesh, dimension, entities).reshape(-1, dimension + 1), {}
        for name, each in own.items():
            known, data[name] = np.isin(each.indices, entities), np.full(len(entities), UNTAGGED)
            data[name][np.searchsorted(entities, each.indices[known])] = each.values[known]
        given |= {kind: rows if dimension else rows[:, 0], f"{kind[:-1]}_data": data}
    # With a name among the cells, tags that happen to differ in every cell are not taken for their numbers.
    named: dict[str, Any] = {
        "labels": [_label(k) for k in range(len(tags))],
        "groups": [Group("cells", top, 0)],
    }
    local = Mesh(mesh.geometry.x[:, : mesh.geometry.dim], **given, **named)
    return distributed.Part(local, mesh.geometry.input_global_indices, mesh.comm, model=_models.get(mesh))


def _at_nodes(function: Any) -> np.ndarray:
    """A function's values at the nodes of its mesh."""
    from dolfinx import fem

    mesh, shape = function.function_space.mesh, tuple(function.ufl_shape)
    space = fem.functionspace(mesh, ("Lagrange", 1, shape) if shape else ("Lagrange", 1))
    linear = fem.Function(space, dtype=function.dtype)
    linear.interpolate(function)
    linear.x.scatter_forward()
    dofs = np.zeros(len(mesh.geometry.x), np.int32)
    dofs[mesh.geometry.dofmaps[0]] = space.dofmap.list
    return linear.x.array.real.reshape(-1, *shape)[dofs]


def _new_mesh(team: Team, old: Any, part: distributed.Part) -> Any:
    from dolfinx import mesh as meshes

    assert part.mesh
    ghosts = team.any(old.topology.index_map(old.topology.dim).num_ghosts)
    mode = meshes.GhostMode.shared_facet if ghosts else meshes.GhostMode.none
    points = part.mesh.points[part.owners == team.rank].astype(old.geometry.x.dtype)
    element, partitioner = old.ufl_domain().ufl_coordinate_element(), meshes.create_cell_partitioner(mode, 2)
    mesh = meshes.create_mesh(old.comm, part.ids[part.mesh.cells], element, points, partitioner)
    mesh.name, mesh.summary, _models[mesh] = old.name, part.summary, part.model
    return mesh


def _new_tags(mesh: Any, part: distributed.Part, old: Any, name: str) -> Any:
    from dolfinx import graph, io
    from dolfinx.mesh import meshtags_from_entities

    kind = _kinds(mesh.topology.dim)[old.dim]
    rows, values = np.empty(0, np.int32), getattr(part.mesh, f"{kind[:-1]}_data").get(name, np.empty(0))
    if len(values):
        rows, values = getattr(part.mesh, kind)[values != UNTAGGED], values[values != UNTAGGED]
    mesh.topology.create_connectivity(old.dim, mesh.topology.dim)
    ids = part.ids[rows].reshape(-1, old.dim + 1)
    entities, values = io.distribute_entity_data(mesh, old.dim, ids, values.astype(np.int64))
    tags = meshtags_from_entities(
        mesh, old.dim, graph.adjacencylist(entities), values.astype(old.values.dtype)
    )
    tags.name = old.name
    return tags


def _new_function(team: Team, mesh: Any, old: Any, padding: float) -> Any:
    from dolfinx import fem

    space = fem.functionspace(mesh, old.ufl_element())
    new, cell_map = (
        fem.Function(space, name=old.name, dtype=old.dtype),
        mesh.topology.index_map(mesh.topology.dim),
    )
    if old.ufl_element().is_mixed:
        for k in range(space.num_sub_spaces):
            new.sub(k).interpolate(_new_function(team, mesh, old.sub(k).collapse(), padding))
    else:
        cells = np.arange(cell_map.size_local + cell_map.num_ghosts, dtype=np.int32)
        found = fem.create_interpolation_data(space, old.function_space, cells, padding)
        if lost := team.sum(int(np.count_nonzero(found.src_owner < 0))):
            raise PlanishError(f"{lost:,} points of the function {old.name!r} were not found in the old mesh")
        new.interpolate_nonmatching(old, cells, found)
    new.x.scatter_forward()
    return new


def adapt(
    mesh: Any, metric: Any = None, *, tags: Any = None, functions: Any = None, **options: Any
) -> Adapted:
    """A new mesh, with new tags and functions on it. The mesh's `summary` says how that ended.

    Args:
        metric: a `Function` of sizes or of tensors, which is read at the vertices; or as for `planish.adapt`.
        tags: a `MeshTags` of any dimension, or a list of them. Their borders are kept.
        functions: a `Function` in any space, or a list of them.
        options: those of `planish.distributed.adapt`. Where those take tags, the numbers are those of the
            first `MeshTags` of cells, of facets and of edges.
    """
    import dolfinx

    if not isinstance(mesh, dolfinx.mesh.Mesh):
        raise PlanishError(f"expected a dolfinx.mesh.Mesh, not {type(mesh).__name__}")
    with together(mesh.comm) as team:
        all_tags, all_functions = _as_list(tags), _as_list(functions)
        is_function = isinstance(metric, dolfinx.fem.Function)
        _check(mesh, all_tags, all_functions + [metric] * is_function)
        team.agree()  # DOLFINx's collective calls know nothing of our errors
        part = _part(mesh, all_tags)
        assert part.mesh
        for name, data in (("tags", "cell_data"), ("facet_tags", "facet_data"), ("edge_tags", "edge_data")):
            setattr(part.mesh, name, next(iter(getattr(part.mesh, data).values()), None))
        part = distributed.adapt(part, _at_nodes(metric) if is_function else metric, **options)
        new = _new_mesh(team, mesh, part)
        largest = max(team.gather(float(np.abs(mesh.geometry.x).max(initial=0.0))))
        padding = (
            OVER_DEVIATION * part.summary.deviation
            + ROUNDINGS * np.finfo(mesh.geometry.x.dtype).eps * largest
        )
        new_tags = [_new_tags(new, part, each, _label(k)) for k, each in enumerate(all_tags)]
        new_functions = [_new_function(team, new, each, float(padding)) for each in all_functions]
        return Adapted(new, _like(new_tags, tags), _like(new_functions, functions))
