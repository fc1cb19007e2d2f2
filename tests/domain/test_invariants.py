"""The checks of PLANISH_DEBUG=1 find what a faulty pass would leave."""

import numpy as np
import pytest
from internals import problem_of
from shapes import box, on_boundary

from planish.domain.invariants import check_invariants
from planish.domain.working import IMAGES


@pytest.fixture
def work(backend, dimension):
    mesh = box(3, dimension)
    mesh.periodic = np.column_stack([np.flatnonzero(mesh.points[:, 0] == x) for x in (1, 0)])
    work = problem_of(backend, mesh, reconnecting=True).working_mesh()
    check_invariants(work, "loading")
    return work


def change(work, table, place, value):
    values = work.device.fetch(table).copy()
    values[place] = value
    work.device.copy(values, table)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda work: change(work, work.elements, (4, 0), -1), "star of vertex"),
        (lambda work: change(work, work.stars.spans, 5, 0), "missing from the star"),
        (lambda work: change(work, work.points, 0, -0.01), "fixed vertex 0 has moved"),
        (lambda work: change(work, work[IMAGES], 0, -1), "has no image"),
        (lambda work: change(work, work.points, ~on_boundary(box(3, work.dimension)), 0.9), "is inverted"),
    ],
)
def test_damage_is_named(work, damage, cause):
    damage(work)
    with pytest.raises(AssertionError, match=f"after a test, .*{cause}"):
        check_invariants(work, "a test")


def test_a_cell_that_is_there_twice_is_named(backend, dimension):
    work = problem_of(backend, box(3, dimension), reconnecting=True).working_mesh()
    work.reserve(0, 1, 1.5)
    work.device.copy(work.elements[:1], work.elements[work.element_count : work.element_count + 1])
    work.topology.enter(1)
    with pytest.raises(AssertionError, match="a facet of cell 0"):
        check_invariants(work, "a test")


def test_debug_mode_checks_after_every_pass(device, output_of):
    printed = output_of(
        f"""
        import planish, shapes
        from planish.adaptation import passes

        def moving_a_corner(work, *arguments, apply=passes.apply_winners):
            work.points[:1].fill(-0.01)
            return apply(work, *arguments)

        passes.apply_winners = moving_a_corner
        try:
            planish.adapt(shapes.box(2, 2), 0.2, device="{device}")
        except AssertionError as error:
            print(error)
        """,
        PLANISH_DEBUG="1",
    )
    assert printed == "after a pass with a SplitRule, the fixed vertex 0 has moved"
