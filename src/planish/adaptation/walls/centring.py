"""Draw the vertices round an aerofoil in 2D towards the centres of their neighbours.

A central scheme's dissipation is made of the sum of the differences along a vertex's edges. Where the vertex
is off that centre, the sum is not zero even in a linear field, and makes entropy. The best shapes in a metric
leave such offsets in every direction, and an inviscid lift, which follows the difference in entropy between
the two sides of the trailing edge, then scatters from mesh to mesh.
"""

from planish.adaptation.state import Adaptation
from planish.adaptation.walls.stepping import take_steps
from planish.compute import Table, kernel
from planish.compute.primitives import add, filled, scale, sub
from planish.domain.working import Tables
from planish.metric.multiscale.knife_edges import has_trailing_edge
from planish.numerics.tensors import density, trace
from planish.topology.elements import is_cell
from planish.topology.stars import others_at, star

SWEEPS, SHARE = 8, 0.5  # of the way in each. More of them would wash out the sizes that were asked for
MOST_STRETCH = 4.0  # of a vertex's tensor: a shock, a wake or a layer would be drawn apart


@kernel
def _plan(vertex: int, mesh: Tables, most_stretch: float, ways: Table, listed: Table) -> None:
    point, metric = mesh.points[vertex], mesh.metric[vertex]
    total, count = filled(point, 0.0), 0
    for place in star(mesh.stars, vertex):
        rest = others_at(mesh.stars, place)
        for other in rest:
            if is_cell(rest):
                total, count = add(total, sub(mesh.points[other], point)), count + 1
    is_round = trace(metric[:-1]) < (most_stretch + 1.0 / most_stretch) * density(metric)
    listed[vertex] = count > 0 and is_round and mesh.classification[vertex] == len(point)
    ways[vertex] = scale(total, SHARE / max(count, 1))


def centre_round_aerofoil(run: Adaptation) -> None:
    work = run.work
    if work.metric is None or work.space != 2 or not run.sizes:
        return
    for _ in range(SWEEPS if has_trailing_edge(run.problem.whole_input) else 0):
        take_steps(run, _plan, MOST_STRETCH, keeps_scores=True)
