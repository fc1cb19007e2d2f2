"""What is known of a mesh's geometry: the model of an earlier job, and what a file has said of its CAD model.

Rank 0 keeps the latter in its mesh's `source`, with ids for vertices.
"""

import dataclasses

import numpy as np

from planish.distributed.exchange.shard import places_in
from planish.geometry.carried import CarriedModel
from planish.io import evidence
from planish.io.evidence import ENTITY_BITS, Evidence
from planish.io.source import Source
from planish.mesh.mesh import Mesh
from planish.topology.elements import ABSENT


def by_ids(known: Evidence, ids: np.ndarray) -> Evidence:
    """From the numbers of a mesh's vertices to these ids."""
    owners, vertices = ids[evidence.vertices_in(known.incidences)], ids[known.vertices]
    incidences, order = (
        np.sort(owners << ENTITY_BITS | evidence.codes_in(known.incidences)),
        np.argsort(vertices),
    )
    normals = None if known.normals is None else known.normals[order]
    return Evidence(incidences, vertices[order], known.places[order], known.stars[order], normals)


def in_mesh(known: Evidence | None, mesh: Mesh, ids: np.ndarray) -> Evidence | None:
    """For a mesh whose vertices have these ascending ids. It holds for those that are still in place."""
    if known is None:
        return None
    vertices, owners = places_in(ids, known.vertices), places_in(ids, evidence.vertices_in(known.incidences))
    incidences, normals = (owners << ENTITY_BITS | evidence.codes_in(known.incidences)), None
    if known.normals is not None:
        normals = np.zeros((len(ids) + 1, 3))
        normals[vertices] = known.normals
    found = evidence.record(mesh, incidences[owners != ABSENT], None if normals is None else normals[:-1])
    if found is None:
        return None
    return found._replace(places=known.places[np.searchsorted(known.vertices, ids[found.vertices])])


def model_in(ids: np.ndarray, shares: list[CarriedModel | None]) -> CarriedModel | None:
    """From the ranks' shares, which name vertices by their ids. The first has the patches."""
    if not (first := shares[0]):
        return None
    rows, places, vertices, points, corners = (
        np.concatenate([getattr(share, name) for share in shares if share])
        for name in ("rows", "places", "vertices", "points", "corners")
    )
    vertices, firsts = np.unique(places_in(ids, vertices), return_index=True)
    if vertices[0] == ABSENT:
        return None
    corners, rows = places_in(ids, corners).astype(np.int32), places_in(ids, rows).astype(np.int32)
    renumbered = {"vertices": vertices.astype(np.int32), "corners": corners[corners != ABSENT], "rows": rows}
    return dataclasses.replace(first, places=places, points=points[firsts], **renumbered)


def source_with(source: Source | None, known: Evidence | None) -> Source | None:
    return source and dataclasses.replace(source, evidence=known)
