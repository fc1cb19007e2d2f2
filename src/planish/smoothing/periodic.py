"""Move a vertex and its periodic images together.

They have one colour. The leader chooses a trial, each image gets its own from that, and all must pass.
"""

import math

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import sub, widen
from planish.domain.working import FIXED, Tables
from planish.geometry.checks import UPRIGHT, folds
from planish.geometry.features import moves_as_one
from planish.smoothing.visit import STAY, Flags, Trials, conclude, copy_metric
from planish.topology.orbits import leader_of, shifted_image, vertex_orbit


@device_function
def _row_of(vertices: Table, count: int, vertex: int) -> int:
    """The vertices of a colour are in rising order."""
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if vertices[middle] < vertex else (low, middle)
    return low


@device_function
def _leads_trial(mesh: Tables, trials: Trials, i: int, vertex: int) -> bool:
    return mesh.periodic.leaders[vertex] == vertex and trials.probes.live[i] != STAY


@kernel
def wake_leaders(i: int, vertices: Table, mesh: Tables, flags: Flags) -> None:
    vertex, leader = vertices[i], leader_of(mesh.periodic, vertices[i])
    if leader != vertex and flags.active[vertex]:
        flags.active[vertex], flags.active[leader] = 0, mesh.classification[leader] != FIXED


@kernel
def mirror_trials(i: int, vertices: Table, mesh: Tables, flags: Flags, trials: Trials, count: int) -> None:
    vertex, probes = widen(vertices[i]), trials.probes
    if not _leads_trial(mesh, trials, i, vertex):
        return
    orbit, shift = vertex_orbit(mesh.periodic, mesh.stars, vertex), sub(probes.points[i], mesh.points[vertex])
    if orbit.overlaps or not moves_as_one(mesh, orbit):
        probes.live[i] = STAY
        return
    for image in range(orbit.size):
        other, point = shifted_image(mesh.points, orbit, image, shift)
        row, bar = (
            _row_of(vertices, count, other),
            math.inf if folds(mesh, other, point, UPRIGHT) else trials.bars[i],
        )
        probes.points[row], probes.live[row], trials.bars[row] = point, probes.live[i], bar
        copy_metric(mesh.metric, trials.background_cells, other, probes.metric, probes.background_cells, row)


@kernel
def settle_orbits(i: int, vertices: Table, mesh: Tables, flags: Flags, trials: Trials, count: int) -> None:
    if _leads_trial(mesh, trials, i, widen(vertices[i])):
        orbit, passed = vertex_orbit(mesh.periodic, mesh.stars, widen(vertices[i])), True
        for image in range(orbit.size):
            passed &= trials.bars[_row_of(vertices, count, orbit.ends[image][0])] < math.inf
        for image in range(orbit.size):
            vertex = orbit.ends[image][0]
            conclude(mesh, flags, trials, _row_of(vertices, count, vertex), vertex, passed)
