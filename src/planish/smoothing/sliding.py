"""Put trial points of boundary vertices, which were chosen in a tangent plane, on the geometry."""

from planish.compute import kernel
from planish.compute.primitives import add, sub, widen
from planish.domain.working import Tables
from planish.geometry.checks import UPRIGHT, folds, on_surface, patch_at, sag_round
from planish.geometry.projection import Geometry, project
from planish.smoothing.visit import STAY, Visits, refuse


@kernel
def slide(i: int, mesh: Tables, visits: Visits, geometry: Geometry, snapped_later: int) -> None:
    """A trial is refused if it folds a triangle, or makes one sag or tilt too much and more than it did."""
    vertex, point = widen(visits.vertices[i]), visits.probes.points[i]
    if not visits.probes.live[i] or mesh.classification[vertex] == len(point):
        return
    patch = patch_at(mesh.stars, geometry, vertex, widen(mesh.classification[vertex]))
    here = on_surface(mesh.points, geometry, vertex)
    offset, sag, sound = geometry.offsets[vertex], 0.0, True
    for before in range(2 if geometry.ranks[patch] else 0):
        frame = project(geometry, patch, here, here if before else sub(point, offset))
        now = sag_round(mesh, geometry, vertex, frame)
        if before:
            sound = sag <= now
        else:
            point, sag = add(frame.point, offset), now
        if sag <= 1.0:
            break
    if sound and not folds(mesh, vertex, point, UPRIGHT):
        visits.probes.points[i] = point
        geometry.pending[vertex] |= snapped_later
    else:
        visits.probes.live[i] = STAY
        refuse(visits.flags, vertex)
