"""Values that were made afresh as the distance from the facets of an earlier cut, and have moved little.

They describe the body that those facets bound, but have a kink at their corners, which stand out from it. The
smooth level through the corners is a larger body, so it would grow by the facets' sag in every round.
"""

import numpy as np

from planish.compute import Table, kernel, reduce, select
from planish.compute.primitives import Row, widen
from planish.compute.rows import gather
from planish.cutting.crossings import GRADIENTS, LEVELS, samples_on
from planish.cutting.tuning import LEAST_KINK
from planish.domain.attributes import VERTICES, Attribute
from planish.domain.level_sets.parabolas import (
    Samples,
    excess_at,
    misfit_along,
    recover_gradients,
    with_neighbours,
)
from planish.domain.working import Tables, WorkingMesh
from planish.memory import Array
from planish.topology.elements import ABSENT
from planish.topology.location import Background
from planish.topology.orbits import is_periodic
from planish.topology.stars import others_at, star

EARLIER = Attribute("on an earlier interface", VERTICES, np.uint8, 0)


@kernel
def _find_kinks(
    i: int, vertices: Table, mesh: Tables, levels: Table, gradients: Table, earlier: Table, kinks: Table
) -> None:
    """What a corner lacks if its value is the mean over its facets. Exact zeros stay, and images alike."""
    vertex = widen(vertices[i])
    free = levels[vertex] != 0.0 and not is_periodic(mesh.periodic, vertex)
    kinks[i] = excess_at(mesh, gradients, earlier, vertex) if free else 0.0


@kernel
def _weigh_misfits(
    i: int, vertices: Table, mesh: Background, samples: Samples, gradients: Table, given: Row, sums: Table
) -> None:
    """Those of a smooth field cancel between the two sides."""
    (earlier, kinks), vertex, total = given, widen(vertices[i]), 0.0
    for place in star(mesh.stars, vertex):
        for other in others_at(mesh.stars, place):
            if other != ABSENT and not earlier[other]:
                total += misfit_along(mesh.points, samples, gradients, vertex, widen(other))
    sums[i] = kinks[i] * total


@kernel
def _fill(i: int, vertices: Table, kinks: Table, share: float, levels: Table) -> None:
    levels[vertices[i]] += share * kinks[i]


def fill_kinks(work: WorkingMesh, near: Array) -> bool:
    """Fill those in the `LEVELS` as far as makes them smoothest, and say whether there were any."""
    device, mesh, earlier = work.device, Background(work.points, work.stars), work[EARLIER]
    band = corners = gather(device, near, select(device, gather(device, earlier, near)))
    if not len(corners):
        return False
    kinks, sums = (device.empty(len(corners), np.float64) for _ in range(2))
    device.run(_find_kinks, len(corners), corners, work.tables, work[LEVELS], work[GRADIENTS], earlier, kinks)
    for _ in range(2):
        band = with_neighbours(device, work.stars, band, work.vertex_count)

    def misfit(share: float) -> float:
        samples = samples_on(work)._replace(values=device.clone(work[LEVELS]))
        device.run(_fill, len(corners), corners, kinks, share, samples.values)
        gradients = recover_gradients(device, mesh, samples, band)
        device.run(_weigh_misfits, len(corners), corners, mesh, samples, gradients, (earlier, kinks), sums)
        return float(reduce(device, sums, "sum"))

    given, filled = misfit(0.0), misfit(1.0)
    if not -given > LEAST_KINK * (filled - given) > 0.0:
        return False
    device.run(_fill, len(corners), corners, kinks, min(given / (given - filled), 1.0), work[LEVELS])
    return True
