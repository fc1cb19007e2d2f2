"""Adapt on many ranks, and print the time in each round and in messages.

python benchmarks/scaling.py strong [--k 4] [--ranks 1 2 4 8 16]   one job on ever more ranks
python benchmarks/scaling.py weak --k 2 [--ranks ...]              linear/k for each rank
python benchmarks/scaling.py compare [--ranks 4] [--meshes FOLDER] quality beside the serial run's
python benchmarks/scaling.py files --k 15 --ranks 16               from file to file, with each rank's memory

It starts `mpiexec` itself, with one thread for each rank unless --threads says otherwise.
"""

import argparse
import json
import os
import resource
import shlex
import subprocess
import sys
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import workloads

import planish
from planish import distributed, memory
from planish.distributed.exchange.team import together

CUBE, SQUARE = (4, 3), (20, 2)
WARM_UP = 1.0  # linear/1, which has every kind of round
START_SCALE = 5  # `files` starts from a mesh whose sizes are so many times too large

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("study", choices=["strong", "weak", "compare", "files"])
parser.add_argument("--k", type=float, default=4.0)
parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 4, 8, 16])
parser.add_argument("--device", default="cpu")
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--meshes", type=Path, help="a folder that has onera_m6.meshb")
parser.add_argument("--only", default="", help="the cases of `compare` whose name has this text")
parser.add_argument("--folder", type=Path, default=Path(__file__).parents[1] / "build" / "scaling")
parser.add_argument("--mpiexec", default="mpiexec", help="the launcher, with its options")
parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
options = parser.parse_args()
PLACE = {"device": options.device, "threads": options.threads}


def cube():
    return planish.Mesh(*workloads.grid(*CUBE))


def figures(quality):
    return {name: getattr(quality, name) for name in ("cells", "min", "mean", "unit", "inverted")}


def record_of(team, part, seconds):
    measured = distributed.quality(part, part.summary.metric, **PLACE)
    rounds = [each._asdict() for each in part.summary.rounds]
    ending = {"ranks": team.size, "seconds": seconds, "phases": part.summary.seconds, "rounds": rounds}
    return ending | figures(measured)


def timed(team):
    distributed.adapt(distributed.scatter(cube()), workloads.linear(WARM_UP), **PLACE)
    part, start = distributed.scatter(cube()), time.perf_counter()
    part = distributed.adapt(part, workloads.linear(options.k), **PLACE)
    yield record_of(team, part, time.perf_counter() - start)


def cases():
    yield "linear/2", cube(), {"metric": workloads.linear(2)}
    yield "shock", planish.Mesh(*workloads.grid(*SQUARE)), {"metric": workloads.shock}
    if options.meshes:
        wing = planish.read(options.meshes / "onera_m6.meshb")
        yield "ONERA M6, 1e-3", wing, {"first_layer": dict.fromkeys(range(3, 13), 1e-3)}


def near_cuts(team, part, quality):
    """The mean quality of the cells at shared vertices, which is about where the first cuts were."""
    shared = np.zeros(len(part.ids), bool)
    for vertices in part.shared.values():
        shared[vertices] = True
    values = quality.values[shared[part.mesh.cells].any(axis=1)]
    return round(team.sum(float(values.sum())) / max(team.sum(len(values)), 1), 4)


def boundary_size(mesh):
    """Of the sides that only one cell has. A crack between two parts would add to it."""
    corners = mesh.cells.shape[1]
    sides = np.sort(mesh.cells[:, list(combinations(range(corners), corners - 1))].reshape(-1, corners - 1))
    keys = np.ravel_multi_index(sides.T, [len(mesh.points)] * (corners - 1))
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    points = mesh.points[sides[firsts[counts != 2]]]
    spokes = points[:, 1:] - points[:, :1]
    return float(np.sqrt(np.linalg.det(spokes @ spokes.mT)).sum()) / (corners - 2)


def compared(team):
    """The serial result is cut in the same way, to tell what the mean at the cuts would be without them."""
    for name, mesh, given in (case for case in cases() if options.only in case[0]):
        part = distributed.adapt(distributed.scatter(mesh), **given, **PLACE)
        whole = None if team.rank else planish.adapt(mesh, **given, **PLACE)
        for ranks, result in ((team.size, part.mesh), ("serial", whole)):
            if result:
                result.point_data["metric"], deviation = result.summary.metric, result.summary.deviation
            each = part if ranks == team.size else distributed.scatter(whole)
            measured = distributed.quality(each, "metric", **PLACE)
            record = {"case": name, "ranks": ranks, **figures(measured), "deviation": deviation}
            joined = distributed.gather(each)
            record |= {
                "size": sum(measured.material_sizes.values()),
                "boundary": joined and boundary_size(joined),
            }
            yield record | {"mean at cuts": near_cuts(team, each, measured)}


def from_file_to_file(team):
    """What `planish adapt in.meshb out.meshb --metric in.solb --mpi` does."""

    def tell(_, done, __):
        print(json.dumps({"round": done, "begins at": time.perf_counter() - times[0]}), flush=True)

    options.folder.mkdir(parents=True, exist_ok=True)
    source, target = options.folder / "in.meshb", options.folder / "out.meshb"
    part = distributed.adapt(distributed.scatter(cube()), workloads.linear(options.k / START_SCALE), **PLACE)
    part.mesh.point_data["sol0"] = workloads.linear(options.k)(part.mesh.points)
    distributed.write(source, part)
    times = [time.perf_counter()]
    part = distributed.read(source)
    times.append(time.perf_counter())
    part = distributed.adapt(part, "sol0", progress=None if team.rank else tell, **PLACE)
    times.append(time.perf_counter())
    distributed.write(target, part)
    times.append(time.perf_counter())
    peaks = {"host": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}
    if options.device == "cuda":
        peaks["GPU"] = sum(memory.pool(device=k).statistics().peak for k in range(memory.device_count()))
    record = {"cells": team.sum(len(part.mesh.cells)), "file GB": target.stat().st_size / 1e9}
    yield record | dict(zip(("read", "adapt", "write"), np.diff(times).tolist(), strict=True))
    for kind, peak in peaks.items():
        each = np.array(team.gather(peak)) / 1e9
        yield {f"{kind} GB by rank": each.round(2).tolist(), "most over mean": each.max() / each.mean()}
    yield record_of(team, part, times[-1] - times[0])


def launch(ranks, k):
    """Of two options with one name, the last counts."""
    command = [
        *shlex.split(options.mpiexec),
        "-n",
        str(ranks),
        sys.executable,
        *sys.argv,
        "--inside",
        "--k",
        str(k),
    ]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        yield from (json.loads(line) for line in process.stdout if line.startswith("{"))
    if process.returncode:
        sys.exit(f"{shlex.join(command)} has failed")


def show(record, indent=""):
    words = (
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in record.items()
    )
    print(indent + ", ".join(words), flush=True)


def main():
    first = None
    for ranks in options.ranks:
        for record in launch(ranks, options.k * (ranks ** (1 / 3) if options.study == "weak" else 1)):
            rounds, phases = record.pop("rounds", []), record.pop("phases", None)
            if options.study in ("strong", "weak"):
                first = first or dict(record)
                gain = record["cells"] / record["seconds"] / (first["cells"] / first["seconds"])
                record |= {"speed-up": gain, "efficiency": gain * first["ranks"] / ranks}
            show(record)
            for each in filter(None, [phases, *rounds]):
                show(each, indent="    ")


if options.inside:
    with together() as team:
        for record in {"compare": compared, "files": from_file_to_file}.get(options.study, timed)(team):
            if not team.rank:
                print(json.dumps(record), flush=True)
else:
    main()
