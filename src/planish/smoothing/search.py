"""`smart-laplacian-search`: the best point that bisection finds on the way to the neighbours' centre."""

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, add_scaled, widen
from planish.domain.prefetching import look_ahead
from planish.domain.working import Tables
from planish.smoothing.laplacian import HALVINGS, laplacian_step
from planish.smoothing.patch import bar_above, patch_quality
from planish.smoothing.visit import MOVE, STAY, Flags, Trials, offer, take_turn

BISECTIONS = 10


@device_function
def _search(mesh: Tables, vertex: int, step: Row) -> tuple[int, Row, float]:
    here = mesh.points[vertex]
    near, near_quality = 0.0, patch_quality(mesh, vertex, here)
    bar = bar_above(near_quality)
    far, far_quality = 2.0, -1.0
    for _ in range(HALVINGS):
        far *= 0.5
        far_quality = patch_quality(mesh, vertex, add_scaled(here, step, far))
        if far_quality > 0.0:
            break
    for _ in range(BISECTIONS):
        middle = 0.5 * (near + far)
        quality = patch_quality(mesh, vertex, add_scaled(here, step, middle))
        if quality <= min(near_quality, far_quality):
            break
        # The worse end gives way, so the best point seen is always one of the two ends.
        if near_quality < far_quality:
            near, near_quality = middle, quality
        else:
            far, far_quality = middle, quality
    best = near if near_quality > far_quality else far
    return MOVE if max(near_quality, far_quality) >= bar else STAY, add_scaled(here, step, best), bar


@kernel
def search(
    i: int, vertices: Table, mesh: Tables, flags: Flags, trials: Trials, marks: Table, count: int
) -> None:
    vertex = widen(vertices[i])
    if take_turn(flags, trials, i, vertex):
        look_ahead(mesh, vertices, i, count)
        step, moves = laplacian_step(mesh, marks, vertex)
        if moves:
            offer(mesh, flags, trials, i, vertex, _search(mesh, vertex, step))
