"""The sections that tie vertices to a CAD model: a vertex, the number of an entity, and parameters on it."""

import re
from typing import NamedTuple

import numpy as np

from planish.io import evidence
from planish.io.evidence import CURVE, FACE
from planish.io.medit.sections import CODES, Sections, Table
from planish.io.source import Job, listed
from planish.mesh.blocks import compact, dimension_of, vertex_numbers
from planish.mesh.mesh import Mesh, to_blocks

_NAME = re.compile("vert(ex|ices)ongeometric", re.IGNORECASE)  # BAMG uses the singular
_DIMENSIONS = {"VerticesOnGeometricEdges": CURVE, "VerticesOnGeometricTriangles": FACE}


class Ties(NamedTuple):
    """One section, and where its vertices were when it held."""

    name: str
    vertices: np.ndarray
    places: np.ndarray
    numbers: np.ndarray
    parameters: np.ndarray


def read(sections: Sections, points: np.ndarray) -> list[Ties]:
    found = []
    for name in [span[0] for span in sections.spans if _NAME.match(span[0])]:
        pairs, parameters = sections.pairs_with_reals(name)
        vertices = vertex_numbers(pairs[:, 0], len(points), f"{name} entry", 1)
        found.append(Ties(name, vertices, points[vertices], compact(pairs[:, 1]), parameters))
    return found


def incidences(mesh: Mesh, sections: list[Ties]) -> np.ndarray:
    """Where the references of elements are the numbers of their entities, they stand in for lost entries."""
    parts = []
    for ties in sections:
        if dimension := _DIMENSIONS.get(ties.name):
            stated = evidence.incidences_of(dimension, ties.vertices, ties.numbers)
            implied = evidence.merged(
                evidence.incidences_of(dimension, block.vertices, block.tags)
                for block in to_blocks(mesh)
                if dimension_of(block) == dimension and block.tags is not None
            )
            if np.isin(stated, implied).all():
                stated = implied[np.isin(evidence.numbers_in(implied), ties.numbers)]
            parts.append(stated)
    return evidence.merged(parts)


def tables(job: Job, sections: list[Ties]) -> list[Table]:
    """An entry stays if its vertex has not moved, and the caller has changed no part of its entity."""
    if not sections:
        return []
    points, result, stale = job.mesh.points, [], []
    whole = evidence.entities_in(evidence.whole_entities(job.mesh, job.source.evidence))
    for name, vertices, places, numbers, parameters in sections:
        if job.intact and places.shape[1] == points.shape[1]:
            kept = (points[vertices] == places).all(axis=1)
        else:
            vertices = evidence.vertices_at(points, places)
            kept = vertices >= 0
        if name in _DIMENSIONS:
            kept &= (numbers <= 0) | np.isin(numbers, [n for d, n in whole if d == _DIMENSIONS[name]])
        writable = name in CODES or job.path.suffix.lower() != ".meshb"
        if writable and (kept.any() or not len(kept)):
            columns = [vertices[kept] + 1, numbers[kept], parameters[kept]]
            result.append(Table(name, columns if parameters.size else columns[:2]))
        if not (writable and kept.all()):
            stale.append(name)
    if stale:
        job.warn(f"the entries of {listed(stale)} that may no longer hold are left out")
    return result
