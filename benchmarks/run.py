"""Run planish beside MMG and Gmsh, and print tables of time, quality and memory.

python benchmarks/run.py [SUITE ...] [--only TEXT] [--no-peers]

A peer that is not installed is left out, and so is the GPU where there is none.
"""

import argparse
import functools
import importlib
from pathlib import Path

import numpy as np
import peers
import workloads
from measuring import peer_row, print_head, print_rows, run_verb

from planish import memory
from planish.compute.cpu import usable_cores

STORE = Path(__file__).parent.parent / "build" / "benchmarks"  # meshes that take Gmsh to make
CUBE, SQUARE = (3, 3), (20, 2)
ADAPTATIONS = {
    "linear/1": (CUBE, workloads.linear(1)),
    "linear/2": (CUBE, workloads.linear(2)),
    "polar-1": (CUBE, workloads.polar(1)),
    "polar-2": (CUBE, workloads.polar(2)),
    "shock": (SQUARE, workloads.shock),
    "blast": (CUBE, workloads.blast),
    "wake": (CUBE, workloads.wake),
}


@functools.cache
def installed(peer):
    try:
        return options.peers and bool(importlib.import_module(peer))
    except (ImportError, OSError):
        return False


def wanted(name):
    return any(text in name for text in options.only or [""])


def places(one_core=True):
    return list(dict.fromkeys([1] * one_core + [usable_cores()])) + ["cuda"] * memory.cuda_available()


def slivers():
    path = STORE / "slivers.npz"
    if not path.exists():
        STORE.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(path, *workloads.slivers())
    return tuple(np.load(path).values())


def ours(verb, mesh, metric=None, **keywords):
    return (run_verb(verb, *mesh, metric, where=where, **keywords) for where in places())


def smoothing():
    meshes = {
        "jitter2d": lambda: workloads.jittered(500, 2),
        "jitter3d": lambda: workloads.jittered(48, 3),
        "slivers": slivers,
    }
    for name in filter(wanted, meshes):
        mesh, rows = meshes[name](), []
        if installed("mmgpy"):
            rows.append(peer_row("MMG, moves only", peers.mmg(*mesh, optim=1, noinsert=1, noswap=1)))
        if installed("gmsh"):
            method, rounds = ("Relocate2D", 10) if name == "jitter2d" else ("Relocate3D", 1)
            rows.append(peer_row(f"Gmsh {method}", peers.gmsh_optimise(*mesh, method, rounds)))
        print_rows(name, [*rows, *ours("smooth", mesh)])


def improving():
    mesh = slivers()
    rows = (
        [peer_row("MMG optim, noinsert", peers.mmg(*mesh, optim=1, noinsert=1))] if installed("mmgpy") else []
    )
    print_rows("slivers", [*rows, *ours("improve", mesh)])
    rows = [peer_row("Gmsh default", peers.gmsh_optimise(*mesh, ""))] if installed("gmsh") else []
    print_rows("slivers, threshold 0.36", [*rows, *ours("improve", mesh, threshold=0.36)])


def adapting():
    for name in filter(wanted, ADAPTATIONS):
        start, metric = ADAPTATIONS[name]
        mesh = workloads.grid(*start)
        rows = [peer_row("MMG", peers.mmg_adapt(*mesh, metric), metric)] if installed("mmgpy") else []
        print_rows(name, [*rows, *ours("adapt", mesh, metric)])


def large():
    """Millions of cells. The peers would take from minutes to hours."""
    gpu = ["cuda"] * memory.cuda_available()
    if wanted("128³"):
        mesh = workloads.jittered(128, 3, amount=0.2)
        small = workloads.jittered(8, 3)
        for name, metric, wheres in (
            ("", None, places()),
            (", tensors", workloads.gentle, gpu or places(False)),
        ):
            rows = []
            for where in wheres:
                run_verb("smooth", *small, metric and metric(small[0]), where=where)
                keywords = {"sweeps": 10, "warm": False, "with_memory": where != 1, "scored": False}
                rows.append(run_verb("smooth", *mesh, metric and metric(mesh[0]), where=where, **keywords))
            print_rows(f"128³×6, 10 sweeps{name}", rows)
    for k, wheres in ((4, places()), (6, gpu), (13, gpu)):
        if wanted(f"linear/{k}") and wheres:
            mesh, rows = workloads.grid(*CUBE), []
            for where in wheres:
                run_verb("adapt", *mesh, workloads.linear(1), where=where)
                keywords = {"warm": False, "with_memory": where == "cuda" and k < 13, "scored": False}
                rows.append(run_verb("adapt", *mesh, workloads.linear(k), where=where, **keywords))
            print_rows(f"linear/{k}", rows)


SUITES = {suite.__name__: suite for suite in (smoothing, improving, adapting, large)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}; by default all")
    parser.add_argument("--only", action="append", help="run only the workloads whose names contain this")
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    options = parser.parse_args()
    for name in options.suites or SUITES:
        print_head(name)
        SUITES[name]()
