"""A metric that is read wherever a vertex goes, but for the vertices that have a corrected tensor."""

import numpy as np

from planish.compute import Table, kernel
from planish.compute.rows import arange
from planish.domain.attributes import INHERITED, VERTICES, Attribute
from planish.domain.working import WorkingMesh
from planish.memory import Array
from planish.metric.field import MetricField, Probes

CORRECTED = Attribute("corrected", VERTICES, np.int32, INHERITED)


@kernel
def _mark(vertex: int, uncorrected: Table, rows: Table, corrected: Table) -> None:
    corrected[vertex] = rows[vertex][-1] != uncorrected[vertex][-1]


@kernel
def _keep(i: int, vertices: Table, corrected: Table, rows: Table, probes: Probes, live: Table) -> None:
    vertex, live[i] = vertices[i], probes.live[i]
    if live[i] and corrected[vertex]:
        probes.metric[i], live[i] = rows[vertex], 0


class PartlyKeptMetric(MetricField):
    """`uncorrected` has the last entries of what `base` gave, before the working metric became what it is."""

    varies = True
    recordable = False

    def __init__(self, work: WorkingMesh, base: MetricField, uncorrected: Array) -> None:
        super().__init__(base.device, base.rows)
        self._work, self._base = work, base
        work.add(CORRECTED)
        work.device.run(_mark, len(uncorrected), uncorrected, work.metric, work[CORRECTED])

    def sample_for(self, vertices: Array | int, probes: Probes, count: int) -> None:
        work, live = self._work, self.device.empty(count, np.uint8)
        numbers = arange(self.device, count, vertices) if isinstance(vertices, int) else vertices
        self.device.run(_keep, count, numbers, work[CORRECTED], work.metric, probes, live)
        self._base.sample(probes._replace(live=live), count)
