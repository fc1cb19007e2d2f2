"""Write the manifest of kernels, from the sample jobs and from what the tests have launched.

python tools/manifest.py FOLDER, where FOLDER has the record that `pytest --record-launches` leaves.
"""

import os
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import samples

from planish.compute import cpu
from planish.compute.ahead import manifest
from planish.compute.ahead.manifest import Launch
from planish.compute.kernel import Kernel, flatten

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import launches

Job = tuple[tuple[str, ...], frozenset[Launch]]
Tuples = dict[str, tuple[str, ...]]
NEAR = 4  # launches; of sample jobs that differ by no more, one stands for all


def traced(verb: str, shape: str) -> tuple[list[Job], Tuples]:
    """What each call of a verb has launched."""
    made: dict[Any, set[Any]] = defaultdict(set)
    run = cpu.Cpu.run

    def noting(device: cpu.Cpu, kernel: Kernel, count: int, *arguments: Any) -> None:
        if count > 0:
            made[device.supply].add((kernel, flatten(arguments, [])))
        run(device, kernel, count, *arguments)

    cpu.Cpu.run = noting
    try:
        samples.run_samples(verb, shape)
    finally:
        cpu.Cpu.run = run
    made[next(iter(made))] |= {(one, known) for one in (cpu._work, cpu._count_awake) for known in one.loaded}
    tuples: Tuples = {}
    jobs = [(key.job, frozenset(manifest.as_launch(*one, tuples) for one in made[key])) for key in made]
    return jobs, tuples


def distinct(jobs: list[Job]) -> list[Job]:
    kept: list[Job] = []
    for facts, made in jobs:
        if facts and not any(facts == known and len(made ^ other) <= NEAR for known, other in kept):
            kept.append((facts, made))
    return sorted(kept, key=lambda job: job[0])


def main(record: str) -> None:
    os.environ["PLANISH_COMPILE_PROCESSES"] = "1"
    jobs: list[Job] = []
    tuples: Tuples = {}
    with ProcessPoolExecutor() as pool:
        for more, named in pool.map(traced, *zip(*samples.JOBS, strict=True)):
            jobs += more
            tuples |= named
    masks = dict.fromkeys(set().union(*(made for _, made in jobs)), 0)
    kernels = launches.all_kernels()
    for name, signatures in launches.recorded(record).items():
        masks |= {manifest.as_launch(kernels[name], signature, tuples): 0 for signature in signatures}
    jobs = distinct(jobs)
    for bit, (_, made) in enumerate(jobs):
        for launch in made:
            masks[launch] |= 1 << bit
    manifest.PATH.write_text(manifest.as_text([facts for facts, _ in jobs], tuples, masks), "ascii")
    print(f"{len(masks)} launches and {len(jobs)} sample jobs are in {manifest.PATH}")


if __name__ == "__main__":
    main(*sys.argv[1:])
