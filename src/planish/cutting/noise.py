"""How well values place their level. Smooth ones fit their parabolas, and what is left over is noise."""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel, reduce
from planish.compute.primitives import Row, widen
from planish.cutting.crossings import GRADIENTS, LEVELS, samples_on
from planish.cutting.tuning import COATING, NOISY, SMOOTH, YIELD_SHARE
from planish.domain.attributes import AVERAGED, VERTICES, Attribute
from planish.domain.level_sets.parabolas import Samples, is_counted, misfit_along, touches_level
from planish.domain.working import WorkingMesh
from planish.memory import Array
from planish.numerics.vectors import distance
from planish.topology.elements import ABSENT, is_cell
from planish.topology.location import Background
from planish.topology.stars import Stars, others_at, star

RESOLUTIONS = Attribute("resolution of the level", VERTICES, np.float64, AVERAGED)  # see `Patches`
COATED = Attribute("under a thin layer", VERTICES, np.uint8, 0)


class Noise(NamedTuple):
    """For each element of the interface."""

    resolutions: Table
    leeways: Table  # how far it may give way to poor cells


@device_function
def _misfit_at(mesh: Background, samples: Samples, gradients: Table, vertex: int) -> tuple[float, float]:
    """That of the parabolas over the rise of the values, on the level; and the mean length of those edges."""
    misfits, rises, lengths, edges = 0.0, 0.0, 0.0, 0
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        if is_counted(mesh, samples, place) and touches_level(samples, vertex, rest):
            for other in rest:
                misfits += misfit_along(mesh.points, samples, gradients, vertex, widen(other)) ** 2
                rises += (samples.values[other] - samples.values[vertex]) ** 2
                lengths, edges = lengths + distance(mesh.points[vertex], mesh.points[other]), edges + 1
    return (math.sqrt(misfits / rises), lengths / edges) if rises > 0.0 else (0.0, 0.0)


@kernel
def _measure_noise(
    i: int, vertices: Table, mesh: Background, samples: Samples, gradients: Table, found: Row
) -> None:
    (misfits, resolutions), vertex = found, widen(vertices[i])
    misfit, length = _misfit_at(mesh, samples, gradients, vertex)
    misfits[i] = min(misfit, 1.0)
    resolutions[vertex] = min(max((misfit - SMOOTH) / (NOISY - SMOOTH), 0.0), 1.0) * length


@kernel
def _mark_coated(i: int, vertices: Table, stars: Stars, levels: Table, coated: Table) -> None:
    """The level runs close along the boundary, all round this vertex of it."""
    vertex, across, along, one_side = widen(vertices[i]), 0.0, 0.0, True
    for place in star(stars, vertex):
        rest = others_at(stars, place)
        for other in rest:
            if other != ABSENT and is_cell(rest):
                across = max(across, abs(levels[other] - levels[vertex]))
            elif other != ABSENT:
                along, one_side = (
                    max(along, abs(levels[other])),
                    one_side and levels[other] * levels[vertex] > 0.0,
                )
    coated[vertex] = one_side and 0.0 < along < COATING * across


@kernel
def _confirm_coated(i: int, vertices: Table, stars: Stars, marks: Table, coated: Table) -> None:
    """Noise marks a vertex here and there. A coating marks its neighbours too."""
    vertex, votes = widen(vertices[i]), 0
    for place in star(stars, vertex) if marks[vertex] else range(0):
        rest = others_at(stars, place)
        for other in rest:
            if other != ABSENT and not is_cell(rest):
                votes += 1 if marks[other] else -1
    coated[vertex] = marks[vertex] and votes >= 0


def measure_noise(work: WorkingMesh, near: Array) -> float:
    """Give the vertices their `RESOLUTIONS` and `COATED`, and return the mean misfit."""
    device, misfits = work.device, work.device.empty(len(near), np.float64)
    work.add(RESOLUTIONS, device.zeros(work.vertex_count, np.float64))
    work.add(COATED, device.zeros(work.vertex_count, np.uint8))
    tables = Background(work.points, work.stars), samples_on(work), work[GRADIENTS]
    device.run(_measure_noise, len(near), near, *tables, (misfits, work[RESOLUTIONS]))
    device.run(_mark_coated, len(near), near, work.stars, work[LEVELS], marks := device.clone(work[COATED]))
    device.run(_confirm_coated, len(near), near, work.stars, marks, work[COATED])
    return float(reduce(device, misfits, "sum")) / len(near) if len(near) else 0.0


@kernel
def _take_noise(i: int, first: int, stars: Stars, resolutions: Table, coated: Table, noise: Noise) -> None:
    """A coating has no leeway, as it would use all of that to get thicker."""
    resolution, share = 0.0, YIELD_SHARE
    for vertex in stars.elements[first + i]:
        resolution = max(resolution, resolutions[vertex]) if vertex != ABSENT else resolution
        for place in star(stars, widen(vertex)) if vertex != ABSENT else range(0):
            for other in others_at(stars, place):
                share = 0.0 if other != ABSENT and coated[other] else share
    noise.resolutions[i], noise.leeways[i] = resolution, share * resolution


def take_noise(work: WorkingMesh, first: int) -> Noise:
    """From the vertices to the elements from `first` on."""
    noise = Noise(*(work.device.empty(work.element_count - first, np.float64) for _ in range(2)))
    at_vertices = work.attributes.pop(RESOLUTIONS), work.attributes.pop(COATED)
    work.device.run(_take_noise, work.element_count - first, first, work.stars, *at_vertices, noise)
    return noise
