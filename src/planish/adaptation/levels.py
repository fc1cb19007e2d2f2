"""Reach a mesh that is far finer than the input through coarser ones, each of which is then subdivided.

A level that cannot be subdivided is no loss: resizing would have passed through a mesh like it.
"""

from functools import partial
from typing import NamedTuple

from planish.adaptation import tuning
from planish.adaptation.compaction import compact
from planish.adaptation.moves import snap_pending
from planish.adaptation.resizing import resize
from planish.adaptation.rules import in_units, resizing_rules
from planish.adaptation.sizing.following import expected_cells
from planish.adaptation.state import Adaptation
from planish.adaptation.subdivision import subdivide
from planish.domain.scoring import cells_below
from planish.numerics.simplex import shape_at


class Level(NamedTuple):
    unit: float  # the length of its edges in the metric
    finer: float  # that of the next level's
    excess: float  # see LEVELS; a mesh has more cells where the metric changes much within them

    def is_worth_subdividing(self, dimension: int, cells: float, poor: float, expected: float) -> bool:
        """Given how many cells are below the `least_median`, and how many the metric asks for."""
        return 2 * poor < cells and cells * self.unit**dimension < self.excess * expected


def least_median(dimension: int) -> float:
    """A shape."""
    return shape_at(tuning.LEVEL_MEDIAN[dimension], dimension)


def levels_between(dimension: int, given: int, predicted: float) -> list[Level]:
    """From the coarsest, for a job from so many cells to so many."""
    levels, finer = list[Level](), 1.0
    for fewest, excess in tuning.LEVELS[dimension]:
        if (predicted := predicted / 2**dimension) < max(fewest, tuning.LEVEL_SHARE * given):
            break
        unit = tuning.LEVEL_SLACK[dimension] * 2.0 ** (len(levels) + 1)
        levels.insert(0, Level(unit, finer, excess))
        finer = unit
    return levels


def _count_poor(run: Adaptation) -> int:
    return len(cells_below(run.work, run.shapes, least_median(run.work.dimension)))


def _is_worth_subdividing(run: Adaptation, level: Level) -> bool:
    work = run.work
    return level.is_worth_subdividing(
        work.dimension, run.count_cells(), _count_poor(run), expected_cells(work)
    )


def _is_hopeless(run: Adaptation, level: Level) -> bool:
    """Where the metric bends much within a cell of this level, it gets too many cells, and poor ones."""
    work, cells = run.work, run.count_cells()
    most = tuning.LEVEL_HOPELESS / level.unit**work.dimension
    return 2 * _count_poor(run) > cells and cells > most * expected_cells(work)


def resume_subdivided(run: Adaptation, unit: float) -> None:
    """Get ready to resize a mesh whose edges have been halved to about the length `unit`."""
    run.far_too_coarse, run.subdivided = False, True
    run.review(in_units(resizing_rules(run.work.dimension), unit).thresholds)
    snap_pending(run)


def resize_coarsely(run: Adaptation) -> None:
    """Subdivision knows no held elements, and a capped layer would be in its way."""
    assert run.budget and run.followed
    work, followed = run.work, run.followed
    for level in levels_between(work.dimension, run.problem.input.cell_count, run.budget.predicted):
        if followed.holds or followed.capping or followed.frozen:
            return
        resize(run, level.unit, partial(_is_hopeless, run, level))
        if run.converged and not followed.capping and _is_worth_subdividing(run, level):
            compact(run)
            subdivide(run)
            resume_subdivided(run, level.finer)
