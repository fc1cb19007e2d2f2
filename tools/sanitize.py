"""Run the GPU's tests under compute-sanitizer's memcheck. Other arguments go to pytest.

Each of pytest's workers has a sanitizer of its own, and loads this file as a plugin.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from planish.capacity import usable_cores
from planish.compute import choose_device
from planish.compute.cuda import Cuda
from planish.compute.kernel import Kernel
from planish.compute.rows import _iota
from planish.memory import check
from planish.memory.allocation import pools
from planish.memory.cuda.driver import cu

ROOT = Path(__file__).parents[1]
LOGS = ROOT / "build" / "sanitizer"
SPACING = "PLANISH_SANITIZER_SPACING"
UNCHECKED = "unchecked"  # in a kernel's name, this makes the sanitizer pass it by
SANITIZER = [
    "compute-sanitizer",
    "--target-processes=application-only",
    "--report-api-errors=no",  # tests ask for what the driver refuses
    "--show-backtrace=no",  # to keep one for each launch takes up to three quarters of the time
    f"--kernel-name-exclude=kns={UNCHECKED}",
]

_turns: Counter["Twins"] = Counter()  # launches in this test
_load = Cuda._load


class Twins:
    """In place of a loaded kernel, which a launch unpacks: itself, or else its copy under another name."""

    def __init__(self, checked: Any, unchecked: Any) -> None:
        self._checked, self._unchecked, self._due = checked, unchecked, 1

    def __iter__(self) -> Iterator[Any]:
        _turns[self] += 1
        if 1 < _turns[self] < self._due:
            return iter(self._unchecked)
        self._due = _turns[self] * int(os.environ[SPACING])
        return iter(self._checked)


def load_twins(device: Cuda, kernel: Kernel, signature: Any) -> Twins:
    checked = _load(device, kernel, signature)
    symbol, cubin = device.supply.machine_code(kernel, signature)
    name = (UNCHECKED + symbol[len(UNCHECKED) :]).encode()  # as long as it was, so the cubin's offsets hold
    module = check(cu.cuModuleLoadData(cubin.replace(symbol.encode(), name)))
    twins = Twins(checked, (check(cu.cuModuleGetFunction(module, name)), *list(checked)[1:]))
    kernel.loaded[device._index, signature] = twins
    return twins


def use_exact_arrays(patch: pytest.MonkeyPatch) -> None:
    """The sanitizer sees only the driver's allocations, which a pool rounds up."""
    patch.setattr(pools, "MAX_GRANULARITY", 1)


@pytest.fixture(autouse=True)
def sanitized(request: pytest.FixtureRequest) -> Iterator[None]:
    """The tests of `planish.memory` are about the pools as they are."""
    _turns.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cuda, "_load", load_twins)
        if not request.path.is_relative_to(ROOT / "tests" / "memory"):
            use_exact_arrays(patch)
        yield


def overrun() -> None:
    """Write one number past an array's end, in a kernel's fourth launch."""
    use_exact_arrays(patch := pytest.MonkeyPatch())
    patch.setattr(Cuda, "_load", load_twins)
    device = choose_device("cuda")
    numbers = device.empty(5, np.int32)
    _turns.clear()
    for count in (5, 5, 5, 6):
        device.run(_iota, count, 0, numbers)
    device.collect()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spacing", default="2", help="the ratio from one checked launch to the next")
    parser.add_argument("--workers", type=int, default=usable_cores())
    asked, others = parser.parse_known_args()
    paths = filter(None, [str(ROOT / "tools"), os.environ.get("PYTHONPATH")])
    os.environ.update({"PYTHONPATH": os.pathsep.join(paths), SPACING: "2"})
    trial = [*SANITIZER, sys.executable, "-c", "import sanitize; sanitize.overrun()"]
    printed = subprocess.run(trial, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    if "Invalid __global__ write" not in printed:
        sys.exit(f"the sanitizer missed a write past the end of an array:\n{printed}")

    os.environ[SPACING] = asked.spacing
    shutil.rmtree(LOGS, ignore_errors=True)
    LOGS.mkdir(parents=True)
    command = [sys.executable, "-m", "pytest", "-p", "sanitize", "-m", "gpu", "--dist", "worksteal", *others]
    logs = [LOGS / f"{worker}.log" for worker in range(asked.workers)]
    for log in logs:
        command += ["--tx", "popen//python=" + shlex.join([*SANITIZER, f"--log-file={log}", sys.executable])]
    failed = subprocess.run(command, cwd=ROOT).returncode
    clean = [log for log in logs if re.search("ERROR SUMMARY: 0 errors", log.read_text("utf-8"))]
    print(f"compute-sanitizer found no error in {len(clean)} of {len(logs)} workers; see {LOGS}")
    sys.exit(bool(failed or clean != logs))


if __name__ == "__main__":
    main()
