"""Move a vertex and its periodic images together.

They have one colour. The leader chooses a trial, each image gets its own from that, and all must pass.
"""

import math

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import sub, widen
from planish.domain.working import FIXED, Tables
from planish.geometry.checks import UPRIGHT, folds
from planish.geometry.recovery.features import moves_as_one
from planish.smoothing.visit import STAY, Visits, conclude, put_on_trial
from planish.topology.orbits import Orbit, is_periodic, leader_of, shifted_image, vertex_orbit


@device_function
def _row_of(visits: Visits, orbit: Orbit, image: int) -> int:
    """The vertices of a colour are in rising order."""
    low, high = 0, visits.size - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if visits.vertices[middle] < orbit.ends[image][0] else (low, middle)
    return low


@kernel
def wake_leaders(i: int, mesh: Tables, visits: Visits) -> None:
    vertex, active = visits.vertices[i], visits.flags.active
    leader = leader_of(mesh.periodic, vertex)
    if leader != vertex and active[vertex]:
        active[vertex], active[leader] = 0, mesh.classification[leader] != FIXED


@kernel
def mirror_trials(i: int, mesh: Tables, visits: Visits) -> None:
    vertex, probes = widen(visits.vertices[i]), visits.probes
    if mesh.periodic.leaders[vertex] != vertex or not probes.live[i]:
        return
    orbit, shift = vertex_orbit(mesh.periodic, mesh.stars, vertex), sub(probes.points[i], mesh.points[vertex])
    if not moves_as_one(mesh, orbit):
        probes.live[i] = STAY
        return
    for image in range(orbit.size):
        other, point = shifted_image(mesh.points, orbit, image, shift)
        bar = math.inf if folds(mesh, other, point, UPRIGHT) else visits.bars[i]
        put_on_trial(mesh.metric, visits, _row_of(visits, orbit, image), (probes.live[i], point, bar))


@device_function
def _exchange(own: Table, vertex: int, trials: Table, i: int) -> None:
    if own is not None:
        own[vertex], trials[i] = trials[i], own[vertex]


@kernel
def exchange_trials(i: int, mesh: Tables, visits: Visits) -> None:
    """Images can share cells, so all are put in place to be judged. A second run puts them back."""
    if visits.probes.live[i] and is_periodic(mesh.periodic, visits.vertices[i]):
        _exchange(mesh.points, visits.vertices[i], visits.probes.points, i)
        _exchange(mesh.metric, visits.vertices[i], visits.probes.metric, i)


@kernel
def settle_orbits(i: int, mesh: Tables, visits: Visits) -> None:
    vertex = widen(visits.vertices[i])
    if mesh.periodic.leaders[vertex] == vertex and visits.probes.live[i]:
        orbit, passed = vertex_orbit(mesh.periodic, mesh.stars, vertex), True
        for image in range(orbit.size):
            passed &= visits.bars[_row_of(visits, orbit, image)] < math.inf
        for image in range(orbit.size):
            conclude(mesh.metric, mesh, visits, _row_of(visits, orbit, image), passed)
