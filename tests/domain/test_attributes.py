"""An attribute that adaptation has never heard of follows the mesh by its declaration alone."""

import numpy as np
from internals import problem_of
from shapes import box, with_halves

from planish.adaptation.cavity.elements import ORIGINS
from planish.adaptation.compaction import live_vertices
from planish.adaptation.operators.split import SplitRule
from planish.adaptation.passes import run_pass
from planish.adaptation.state import Adaptation
from planish.adaptation.work_lists import Thresholds
from planish.domain.attributes import AVERAGED, ELEMENTS, INHERITED, VERTICES, Attribute
from planish.progress import Progress

MIDDLES = Attribute("middles", VERTICES, np.float64, AVERAGED)
IDS = Attribute("ids", VERTICES, np.int64, -7)
SELVES = Attribute("selves", VERTICES, np.int32, -1, names_vertices=True)
MATERIALS = Attribute("materials", ELEMENTS, np.int64, INHERITED)


def test_attributes_follow_splits_growth_and_reordering(backend, dimension):
    mesh = with_halves(box(2, dimension))
    run = Adaptation(problem_of(backend, mesh, reconnecting=True), Progress())
    work, numbers = run.work, np.arange(len(mesh.points))
    given = mesh.points, 2**40 + numbers, numbers.astype(np.int32), mesh.tags.astype(np.int64) << 33
    for attribute, values in zip((MIDDLES, IDS, SELVES, MATERIALS), given, strict=True):
        work.add(attribute, backend.borrow(values))
    work.isotropic.fill(50.0)
    run.review(Thresholds(1.5, 0.1, 0.0))
    while run_pass(run, SplitRule(1.5, 0.0, 0.0, 1.1, old=2**20)):
        pass
    work.reorder(live_vertices(work), run.problem.input.box, (1.5, 1.5, 1.5))

    points, middles, ids, selves, origins = (
        backend.fetch(table)[: work.vertex_count]
        for table in (work.points, *map(work.__getitem__, (MIDDLES, IDS, SELVES, ORIGINS)))
    )
    assert len(points) > 4 * len(mesh.points) and np.allclose(middles, points)
    assert np.array_equal(ids, np.where(origins < 0, -7, 2**40 + origins.astype(np.int64)))
    assert np.array_equal(selves, np.where(origins < 0, -1, np.arange(len(points))))
    rows, materials = (
        backend.fetch(table)[: work.element_count] for table in (work.elements, work[MATERIALS])
    )
    cells = rows[:, -1] >= 0
    assert np.array_equal(materials[cells] >> 33, np.where(points[rows[cells], 0].mean(axis=1) < 0.5, 10, 20))
