"""Add the mid-side nodes to a result. They are numbered after its corners."""

from typing import Any

import numpy as np

from planish.adaptation.curving.placing import Curved, boundary_edges
from planish.adaptation.curving.stage import Curving
from planish.compute import Device, Table, kernel
from planish.compute.primitives import add, entry, scale, widen
from planish.compute.rows import as_type, gather, select_between
from planish.domain.input import InputMesh
from planish.domain.working import BACKGROUND_CELLS, PARENTS, WorkingMesh
from planish.fields.vertex import Remeshed
from planish.geometry.carried import CarriedModel
from planish.memory import Array
from planish.mesh.exchange import like, on_host
from planish.mesh.mesh import Mesh
from planish.numerics.tensors import as_metric
from planish.topology.edges import edge_between, nodes_of
from planish.topology.elements import ABSENT
from planish.topology.orbits import Periodic, image_of


def _joined(device: Device, first: Array, second: Array) -> Array:
    both = device.clone(first, len(first) + len(second))
    device.copy(second, both[len(first) :])
    return both


@kernel
def _take_from_ends(edge: int, ends: Table, values: Table, result: Table) -> None:
    result[edge] = values[entry(ends, edge, 0)]


def with_nodes(work: WorkingMesh, curved: Curved, remeshed: Remeshed) -> Remeshed:
    device, background_cells = work.device, work.device.empty(len(curved.origins), np.int32)
    device.run(
        _take_from_ends, len(curved.origins), curved.edges.ends, work[BACKGROUND_CELLS], background_cells
    )
    return remeshed._replace(
        points=_joined(device, remeshed.points, curved.points[curved.first :]),
        vertex_origins=_joined(device, remeshed.vertex_origins, curved.origins),
        background_cells=_joined(device, remeshed.background_cells, background_cells),
        node_origins=gather(device, work[PARENTS], curved.supports),
    )


@kernel
def _average(edge: int, ends: Table, rows: Table, means: Table) -> None:
    a, b = ends[edge]
    means[edge] = as_metric(scale(add(rows[a][:-1], rows[b][:-1]), 0.5))


def metric_at_nodes(device: Device, curved: Curved, rows: Array, means: Array) -> None:
    """Fill `means` from the `rows` of the working vertices."""
    device.run(_average, len(means), curved.edges.ends, rows, means)


def _of_loose(given: Mesh, name: str, old_to_new: np.ndarray, rows: np.ndarray, nodes: np.ndarray) -> None:
    """Fill in the nodes of listed elements that are on no cell, and so have been held."""
    old_rows, old_nodes = (
        old_to_new[on_host(getattr(given, part))] for part in (f"{name}s", f"{name}_mid_nodes")
    )
    loose = np.flatnonzero((nodes == ABSENT).any(axis=1))
    which = np.unique(np.concatenate([old_rows, rows[loose]]), axis=0, return_inverse=True)[1]
    parents = np.empty(len(which), int)
    parents[which[: len(old_rows)]] = np.arange(len(old_rows))
    nodes[loose] = np.where(nodes[loose] == ABSENT, old_nodes[parents[which[len(old_rows) :]]], nodes[loose])


def node_tables(
    given: InputMesh,
    work: WorkingMesh,
    curved: Curved,
    vertices: Array,
    old_to_new: Array,
    parts: dict[str, Any],
) -> dict[str, Any]:
    """The mid-side nodes of the "cells", "facets" and "edges" in `parts`, where the input has any."""
    device, tables = work.device, {}
    for name, key in (("cell", "mid_nodes"), ("facet", "facet_mid_nodes"), ("edge", "edge_mid_nodes")):
        if (example := getattr(given.mesh, key)) is not None and len(example):
            rows = as_type(device, parts[f"{name}s"], np.int32)
            nodes: Any = nodes_of(work.device, curved.edges, rows, vertices, len(vertices))
            if name != "cell" and ((nodes := device.fetch(nodes)) == ABSENT).any():
                _of_loose(given.mesh, name, device.fetch(old_to_new), device.fetch(rows), nodes)
            tables[key] = like(device, nodes, example)
    return tables


def _model_with_nodes(work: WorkingMesh, curved: Curved, first: int, model: CarriedModel) -> CarriedModel:
    device, edges = work.device, boundary_edges(work, curved)
    points = device.fetch(gather(device, curved.points[curved.first :], edges))
    return model.with_mid_nodes(device.fetch(edges) + np.int32(first), points)


@kernel
def _find_images(i: int, chosen: Table, periodic: Periodic, curved: Curved, images: Table) -> None:
    a, b = widen(curved.edges.ends[chosen[i]])
    for motion in range(periodic.motions):
        start, stop = image_of(periodic, a, motion), image_of(periodic, b, motion)
        image = edge_between(curved.edges, start, stop) if min(start, stop) != ABSENT else ABSENT
        alike = image != ABSENT and image != chosen[i] and curved.leaders[image] == curved.leaders[chosen[i]]
        images[i * periodic.motions + motion] = image if alike else ABSENT


def _pairs_with_nodes(work: WorkingMesh, curved: Curved, first: int, pairs: Any) -> Any:
    """Periodic pairs, with those of the nodes that they lack."""
    if not (periodic := work.periodic):
        return pairs
    device, known = work.device, on_host(pairs)
    chosen = select_between(device, curved.leaders, 0, np.inf)
    images = device.empty((len(chosen), periodic.motions), np.int32)
    device.run(_find_images, len(chosen), chosen, periodic, curved, images.reshape((-1,)))
    forward = device.fetch(images)[:, ::2]  # every second motion is an inverse
    own, motions = np.nonzero(forward != ABSENT)
    found = first + np.column_stack([forward[own, motions], device.fetch(chosen)[own]])
    found = found[~np.isin(found, known).all(axis=1)]
    return like(device, np.concatenate([known, found]).astype(np.int32), pairs)


def finish_second_order(work: WorkingMesh, curving: Curving, first: int, mesh: Mesh) -> list[str]:
    """Enter a result's nodes, which start at `first`, in its model and its pairs. Returns notes."""
    mesh.model = mesh.model and _model_with_nodes(work, curving.curved, first, mesh.model)
    mesh.periodic = _pairs_with_nodes(work, curving.curved, first, mesh.periodic)
    note = f"{curving.straightened:,} mid-side nodes are off the geometry, as their cells would have folded"
    return [note] if curving.straightened else []
