"""The command as a whole process: start-up, first runs, and from file to file beside MMG's executables."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import workloads

import planish
from planish.io import write_solution

PLANISH = sys.executable, "-m", "planish"


def seconds(*words, repeats=1, **environment):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(list(map(str, words)), check=True, capture_output=True, env=os.environ | environment)
        times.append(time.perf_counter() - start)
    return min(times)


def start_up(meshes):
    print("| process | seconds |\n|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = meshes / "onera_m6.meshb" if meshes else folder / "box.meshb"
        if not meshes:
            planish.write(source, planish.Mesh(*workloads.jittered(10, 3)))
        size = np.ptp(planish.read(source).points) / 10
        rows = {
            "python -c 'import numba'": seconds(sys.executable, "-c", "import numba", repeats=5),
            "python -c 'import planish'": seconds(sys.executable, "-c", "import planish", repeats=5),
            "planish --help": seconds(*PLANISH, "--help", repeats=5),
        }
        for verb, *options in (["smooth"], ["improve"], ["adapt", "--size", size]):
            words = *PLANISH, verb, source, folder / "out.meshb", *options
            for cache, repeats in (("cold", 1), ("warm", 5)):
                rows[f"planish {verb} {source.name}, {cache}"] = seconds(
                    *words, repeats=repeats, PLANISH_CACHE_DIR=str(folder / verb)
                )
    for process, taken in rows.items():
        print(f"| {process} | {taken:.3g} |", flush=True)


def file_to_file(slivers, with_peer):
    """MMG makes one pass, and both read the same metric at the input's vertices."""
    layered = planish.adapt(planish.Mesh(*workloads.grid(3, 3)), workloads.linear(1))
    moves_only = "-optim", "-noinsert", "-noswap"
    jobs = {
        "smooth jitter2d": (workloads.jittered(500, 2), ["smooth"], moves_only),
        "smooth jitter3d": (workloads.jittered(48, 3), ["smooth"], moves_only),
        "smooth slivers": (slivers, ["smooth"], moves_only),
        "improve slivers": (slivers, ["improve"], moves_only[:2]),
        "adapt a square to size 0.002": (workloads.grid(20, 2), ["adapt", "--size", 0.002], ["-hsiz", 0.002]),
        "adapt a cube to size 0.03": (workloads.grid(3, 3), ["adapt", "--size", 0.03], ["-hsiz", 0.03]),
        "adapt linear/1 to linear/2": ((layered.points, layered.cells), ["adapt", "--metric"], ["-sol"]),
    }
    print("\n| file to file | MMG seconds | planish seconds | ratio | cells |\n|---|---|---|---|---|")
    for name, ((points, cells), ours, theirs) in jobs.items():
        with tempfile.TemporaryDirectory() as folder:
            source, target, metric = (
                Path(folder) / file for file in ("in.meshb", "out.meshb", "metric.solb")
            )
            planish.write(source, mesh := planish.Mesh(points, cells))
            given = [metric] * ("--metric" in ours)
            if given:
                write_solution(metric, {"metric": workloads.linear(2)(points)}, mesh)
            own = seconds(*PLANISH, ours[0], source, target, *ours[1:], *given, repeats=3)
            count, peer = len(planish.read(target).cells), np.nan
            if with_peer:
                import mmgpy

                program = Path(mmgpy.__file__).parent / "bin" / f"mmg{points.shape[1]}d_O3"
                peer = seconds(program, source, "-out", target, "-hgrad", -1, "-v", -1, *theirs, *given)
        print(f"| {name} | {peer:.3g} | {own:.3g} | {peer / own:.1f} | {count:,} |", flush=True)
