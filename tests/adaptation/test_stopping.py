"""Jobs that are too large, and jobs that the user ends."""

import os
import re
import signal
import sys

import numpy as np
import pytest
from invariants import check
from shapes import box, with_sides

import planish
from planish import PlanishError


@pytest.mark.parametrize("form", [0.01, lambda points: np.full(len(points), 0.01)])
def test_a_job_beyond_max_cells_is_refused_before_work_with_the_prediction(device, form):
    mesh, phases = box(2, 2), set()
    with pytest.raises(PlanishError, match="more than the 5,000 that max_cells allows") as caught:
        planish.adapt(mesh, form, max_cells=5000, device=device, progress=lambda phase, *_: phases.add(phase))
    predicted = int(re.search(r"about ([\d,]+) cells", str(caught.value))[1].replace(",", ""))
    assert phases == {"load"}
    assert len(planish.adapt(mesh, form, device=device).cells) == pytest.approx(predicted, rel=0.15)


@pytest.mark.parametrize("size", [1e-6, 1e-25, {1: 1e-12}])
def test_the_default_limit_refuses_a_mistake_in_units(device, dimension, size):
    with pytest.raises(
        PlanishError, match=r"about [\d.,e+]{1,16} cells.*(free memory|32-bit).*check its units"
    ):
        planish.adapt(with_sides(box(2, dimension)), size=size, device=device)


def test_max_cells_cannot_lift_the_index_range(device):
    with pytest.raises(PlanishError, match="32-bit"):
        planish.adapt(box(2, 2), 1e-5, max_cells=1e12, device=device)


def test_a_front_that_the_prediction_misses_is_stopped_on_the_way(device):
    def wall(points):
        return np.where(points[:, 0] == 0, 1e-7, 0.2)

    with pytest.raises(PlanishError, match=r"has made about .* more than the 3,000"):
        planish.adapt(box(2, 2), wall, max_cells=3000, device=device)


def test_an_error_in_the_callers_function_reaches_the_caller_and_harms_nothing(device):
    mesh, calls = box(2, 2), []

    def metric(points):
        calls.append(len(points))
        return 0.05 + 0 / (len(calls) < 6)

    with pytest.raises(ZeroDivisionError):
        planish.adapt(mesh, metric, device=device)
    check(mesh, planish.adapt(mesh, 0.05, device=device))


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_long_job_and_leaves_no_file(device, python, tmp_path):
    planish.adapt(box(2, 2), 0.1, device=device)
    process = python(f"""
        import signal, planish, shapes

        def progress(phase, done, total):
            if done >= 5:
                print(phase, flush=True)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        mesh = planish.adapt(shapes.box(2, 2), 5e-4, device={device!r}, threads=2, progress=progress)
        planish.write({str(tmp_path / "out.vtu")!r}, mesh)
    """)
    assert process.stdout.readline() == "resize\n"
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[0].rstrip().endswith("KeyboardInterrupt")
    assert [path.suffix for path in tmp_path.iterdir()] == [".py"]


@pytest.mark.parametrize("verb", ["smooth", "improve", "adapt"])
def test_ctrl_c_within_a_finaliser_is_not_lost(verb):
    class Unlucky:
        def __del__(self):
            raise KeyboardInterrupt

    def progress(phase, *_):
        phases.append(phase)
        Unlucky()

    phases, hook = [], sys.unraisablehook
    with pytest.raises(KeyboardInterrupt):
        getattr(planish, verb)(box(2, 2), 0.1, device="cpu", progress=progress)
    assert phases == ["load"] and sys.unraisablehook is hook
    assert len(getattr(planish, verb)(box(2, 2), 0.1, device="cpu").cells)
