"""Run planish beside MMG and Gmsh, and print tables of time, quality and memory.

python benchmarks/run.py [SUITE ...] [--only TEXT] [--no-peers] [--meshes FOLDER] [--most-cells N] [--profile]

A peer that is not installed is left out, and so is the GPU where there is none.
"""

import argparse
import functools
import importlib
import itertools
import math
import os
import subprocess
import sys
from pathlib import Path

import measuring
import numpy as np
import peers
import processes
import workloads
from measuring import peer_row, print_head, print_rows, run_verb

import planish
from planish import memory
from planish.capacity import usable_cores
from planish.io import read_solution
from planish.smoothing.methods import METHODS

STORE = Path(__file__).parent.parent / "build" / "benchmarks"  # meshes that take Gmsh to make
PEER_CELLS = 1_000_000
VERBS = "smooth", "improve", "adapt"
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

LAYERS = (  # a file, the tags of its walls, and first heights
    ("naca0012_inv.su2", [1], (1e-6,)),
    ("hemisphere_coarse.meshb", [4, 5], (1e-3, 1e-4)),
    ("onera_m6.meshb", range(3, 13), (1e-3, 1e-5)),
)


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


def onera_tensors():
    (tensors,) = read_solution(options.meshes / "onera_curv_metric.solb").values()
    return tensors


def ours(verb, mesh, metric=None, auto=False, **keywords):
    wheres = places() + ["auto"] * (auto and memory.cuda_available())
    return (run_verb(verb, *mesh, metric, where=where, **keywords) for where in wheres)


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


def coarsest():
    """The same jobs from two triangles or six tetrahedra."""
    for name in filter(wanted, ADAPTATIONS):
        (_, dimension), metric = ADAPTATIONS[name]
        print_rows(name, ours("adapt", workloads.grid(1, dimension), metric))


def layers():
    """`first_layer` on meshes that have none, and an aerofoil that has one."""
    walls = {"circle": (workloads.ring(48, np.geomspace(1, 3, 9)), (1e-6,))}
    for name, tags, heights in LAYERS if options.meshes else ():
        read = planish.read(options.meshes / name)
        walls[name] = (read.points, read.cells, read.facets[np.isin(read.facet_tags, tags)]), heights
    for name, (mesh, heights) in walls.items():
        for height in heights:
            if wanted(title := f"{name}, {height:g}"):
                print_rows(title, layer_rows(*mesh, height))
    if options.meshes and wanted(name := "naca0012_quads.su2"):
        mesh = workloads.quads_as_triangles(options.meshes / name)
        for factor in (1, 4):
            tensors = factor * planish.metric.implied(planish.Mesh(*mesh))
            rows = [mmg_once(*mesh, tensors)] if installed("mmgpy") else []
            print_rows(f"{name}, {factor} times its metric", [*rows, *ours("adapt", mesh, tensors)])


def layer_rows(points, cells, facets, height):
    """MMG has no such option. It gets our finished layer and its metric, and has only to keep them."""
    parts, large = (
        {"facets": facets, "facet_tags": np.ones(len(facets), int)},
        cells.shape[1] == 4 and height < 1e-3,
    )
    if installed("mmgpy") and not large:
        out = planish.adapt(planish.Mesh(points, cells, **parts), first_layer={1: height})
        yield mmg_once(out.points, out.cells, out.summary.metric)
    for where in places(one_core=not large):
        keywords = {"where": where, "parts": parts, "warm": False}
        run_verb("adapt", points, cells, first_layer={1: 0.03}, scored=False, **keywords)
        yield run_verb("adapt", points, cells, first_layer={1: height}, scored=not large, **keywords)


def mmg_once(points, cells, tensors):
    """Scored in the metric that it has carried to its new vertices."""
    *result, carried = peers.mmg(points, workloads.positive(points, cells), tensors, with_metric=True)
    return peer_row("MMG", result, carried)


def large():
    """Millions of cells. The peers would take from minutes to hours."""
    gpu = ["cuda"] * memory.cuda_available()
    if wanted("128³"):
        mesh = workloads.jittered(128, 3, amount=0.2)
        small = workloads.jittered(8, 3)
        for name, metric, wheres in (
            ("", None, places()),
            (", tensors", workloads.leaning(128), gpu or places(False)),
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
    if gpu and options.meshes and wanted(name := "onera_curv.meshb"):
        read, tensors = planish.read(options.meshes / name), 9 * onera_tensors()
        keywords = {"where": "cuda", "with_memory": True, "scored": False}
        row = run_verb("adapt", read.points, read.cells, tensors, **keywords)
        print_rows(f"{name}, sizes a third as large", [row])


def surfaces():
    for name in filter(wanted, ("teapot.mesh", "featuretype.stl") if options.meshes else ()):
        read = planish.read(options.meshes / name)
        mesh, diagonal = (read.points, read.cells), np.linalg.norm(np.ptp(read.points, axis=0))
        for parts in (100, 300):
            size, rows = diagonal / parts, []
            if installed("mmgpy"):
                rows.append(peer_row("MMG", peers.mmg(*mesh, hsiz=size, hausd=0.005 * diagonal, hgrad=1.3)))
            print_rows(f"{name}, 1/{parts} of its diagonal", [*rows, *ours("adapt", mesh, size, plain=True)])


def real():
    """The files' cells alone, without their tags, so that the peer has the same job."""
    names = "onera_m6.meshb", "tinyboxt.mesh", "elbow_negative.mesh", "multimat2d.mesh", "naca0012_inv.su2"
    for name in filter(wanted, names if options.meshes else ()):
        read = planish.read(options.meshes / name)
        points, cells = read.points, workloads.positive(read.points, read.cells)
        for verb in ("smooth", "improve"):
            compare(f"{name}, {verb}", verb, (points, cells))


def parts():
    """Real curved parts, without their tags: adapted to tensors at their vertices, and then improved."""
    finer = {
        "onera_curv.meshb": None,
        "cube_cylinder.meshb": 4,
        "elbow_negative.mesh": 2.5,
        "hemisphere_coarse.meshb": 3.5,
    }
    for name in filter(wanted, finer if options.meshes else ()):
        read = planish.read(options.meshes / name)
        mesh = read.points, workloads.positive(read.points, read.cells)
        if finer[name]:
            tensors = finer[name] ** 2 * planish.metric.implied(planish.Mesh(*mesh))
        else:
            tensors = onera_tensors()
        rows = [mmg_once(*mesh, tensors)] if installed("mmgpy") else []
        print_rows(f"adapt {name}", [*rows, *ours("adapt", mesh, tensors)])
    if options.meshes and wanted(name := "improve cube_cylinder.meshb"):
        part = planish.adapt(planish.read(options.meshes / "cube_cylinder.meshb"), 0.035)
        shifts = np.random.default_rng(0).uniform(-0.006, 0.006, part.points.shape)
        shifts[part.facets] = 0.0
        mesh, field = (
            (part.points + shifts, part.cells),
            {"cell_data": {"p": part.points[part.cells[:, 0], 0]}},
        )
        rows = [peer_row("MMG", peers.mmg(*mesh, optim=1, noinsert=1))] if installed("mmgpy") else []
        rows += ours("improve", mesh)
        rows += [row | {"tool": row["tool"] + ", a cell field"} for row in ours("improve", mesh, parts=field)]
        print_rows(name, rows)


def compare(name, verb, mesh, size=None, **keywords):
    """A row for MMG, unless the job is too large to wait for, and ours."""
    rows, count = [], keywords.pop("count", len(mesh[1]))
    if installed("mmgpy") and count <= PEER_CELLS:
        peer_options = {
            "smooth": {"optim": 1, "noinsert": 1, "noswap": 1},
            "improve": {"optim": 1, "noinsert": 1},
        }
        runs = (
            peers.mmg(*mesh, **peer_options.get(verb, {"hsiz": size})) for _ in range(1 + 2 * (count < 1e4))
        )
        rows.append(peer_row("MMG", min(runs, key=lambda run: run[2])))
    large = count > PEER_CELLS
    print_rows(
        name, [*rows, *ours(verb, mesh, size, plain=not large, scored=not large, warm=not large, **keywords)]
    )


def sizes():
    """Each verb from a thousand cells to ten million, with `auto` beside the devices that it chooses from."""
    for dimension, verb, count in itertools.product((2, 3), VERBS, (1_000, 100_000, 1_000_000, 10_000_000)):
        if wanted(name := f"{verb} {dimension}D, {count:,} cells") and count <= options.most_cells:
            if verb == "adapt":
                size = (count / (2.35 if dimension == 2 else 10.4)) ** (-1 / dimension)
                compare(
                    name,
                    verb,
                    workloads.grid(3, dimension),
                    size,
                    count=count,
                    auto=True,
                    with_memory=count > 1e4,
                )
            else:
                mesh = workloads.jittered(
                    round((count / math.factorial(dimension)) ** (1 / dimension)), dimension, 0.3
                )
                compare(name, verb, mesh, count=count, auto=True, with_memory=count > 1e4)


def numbering():
    for verb, count in itertools.product(VERBS, (1_000_000, 10_000_000)):
        if wanted(name := f"{verb} 3D, {count:,} cells") and count <= options.most_cells:
            divisions = round((count / 6) ** (1 / 3))
            mesh, size = workloads.jittered(divisions, 3, 0.3), 1.15 / divisions if verb == "adapt" else None
            for where in places(one_core=count < 2e6):
                rows = [
                    run_verb(verb, *given, size, where=where, scored=False, warm=count < 2e6)
                    for given in (mesh, workloads.shuffled(*mesh))
                ]
                rows[1]["tool"] += ", shuffled"
                print_rows(name, rows)


def periodic():
    """A box that is periodic in every direction, after the same without its pairs."""
    every, gpu = places(one_core=False), ["cuda"] * memory.cuda_available()
    for dimension, size, wheres in ((2, 0.001, every), (3, 0.016, every), (3, 0.0065, gpu)):
        mesh, pairs = workloads.grid(3, dimension), workloads.grid_pairs(3, dimension)
        for where in wheres if wanted(name := f"adapt {dimension}D to {size}") else ():
            keywords = {"where": where, "scored": False, "with_memory": where == "cuda"}
            rows = [run_verb("adapt", *mesh, size, parts={"periodic": p}, **keywords) for p in (None, pairs)]
            rows[1]["tool"] += ", periodic"
            print_rows(name, rows)


def methods():
    """Every method of `smooth`, and every form of metric, on about 100,000 cells."""
    for dimension, divisions in ((2, 224), (3, 26)):
        mesh = workloads.jittered(divisions, dimension)
        tensors = workloads.leaning(divisions)
        forms = {
            "no metric": None,
            "one size": 1 / divisions,
            "sizes": (1.2 - 0.4 * mesh[0][:, 0]) / divisions,
            "tensors": tensors(mesh[0]),
            "function": tensors,
        }
        jobs = [
            ("smooth", form, {"method": method})
            for method in METHODS[1:]
            for form in ("no metric", "tensors")
        ]
        jobs += [
            (verb, form, {}) for verb in VERBS for form in forms if (verb, form) != ("adapt", "no metric")
        ]
        for verb, form, keywords in jobs:
            if wanted(name := " ".join([verb, *keywords.values(), f"{dimension}D, {form}"])):
                print_rows(name, ours(verb, mesh, forms[form], **keywords))


def command():
    if wanted("command"):
        processes.start_up(options.meshes)
        processes.file_to_file(slivers(), installed("mmgpy"))


def script(name):
    def suite():
        if wanted(name) and (name != "transfers" or memory.cuda_available()):
            subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)

    suite.__name__ = name
    return suite


TABLES = (
    smoothing,
    improving,
    adapting,
    coarsest,
    layers,
    surfaces,
    real,
    parts,
    methods,
    sizes,
    numbering,
    periodic,
    large,
)
SUITES = {
    suite.__name__: suite
    for suite in (*TABLES, command, *map(script, ("fields", "formats", "growth", "transfers")))
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}; by default all")
    parser.add_argument("--only", action="append", help="run only the workloads whose names contain this")
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    parser.add_argument(
        "--meshes", type=Path, default=os.environ.get("PLANISH_TEST_MESHES"), help="a folder of real meshes"
    )
    parser.add_argument("--most-cells", type=float, default=math.inf, help="leave out the larger sizes")
    parser.add_argument("--profile", action="store_true", help="add the times of the slowest kernels")
    options = parser.parse_args()
    measuring.profiling = options.profile
    for name in options.suites or SUITES:
        print_head(name, table=SUITES[name] in TABLES)
        SUITES[name]()
