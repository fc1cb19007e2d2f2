"""Time `planish.read` and `planish.write` on a million tetrahedra, in every format and encoding.

python benchmarks/formats.py [--size 55] [--repeats 3] [--only msh]
"""

import argparse
import dataclasses
import itertools
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import planish
from planish.io import FormatWarning
from planish.io.source import Source
from planish.io.vtk.vtu import Layout
from planish.io.vtk.vtu_arrays import ZLIB, Storage

BINARY_LIMIT, TEXT_LIMIT = 0.3, 1.5  # seconds for a million tetrahedra
CASES = [
    ("Medit binary", ".meshb", {}, BINARY_LIMIT),
    ("Medit text", ".mesh", {}, TEXT_LIMIT),
    ("Gmsh 4.1 binary", ".msh", {}, BINARY_LIMIT),
    ("Gmsh 4.1 text", ".msh", {"binary": False}, TEXT_LIMIT),
    ("Gmsh 2.2 binary", ".msh", {"version": "2.2"}, BINARY_LIMIT),
    ("Gmsh 2.2 text", ".msh", {"version": "2.2", "binary": False}, TEXT_LIMIT),
    ("VTU binary", ".vtu", {}, BINARY_LIMIT),
    ("VTU zlib", ".vtu", {}, BINARY_LIMIT),
    ("VTU text", ".vtu", {"binary": False}, TEXT_LIMIT),
    ("VTK binary", ".vtk", {}, BINARY_LIMIT),
    ("VTK text", ".vtk", {"binary": False}, TEXT_LIMIT),
    ("XDMF text", ".xdmf", {"binary": False}, TEXT_LIMIT),
    ("SU2", ".su2", {}, TEXT_LIMIT),
    ("Abaqus", ".inp", {}, TEXT_LIMIT),
]


def tagged_cube(size: int) -> planish.Mesh:
    """A jittered cube of 6 size³ tetrahedra in two materials, with tagged facets on its bottom."""
    side = size + 1
    numbers = np.arange(side**3, dtype=np.int32).reshape(side, side, side)
    points = np.indices(numbers.shape).reshape(3, -1).T / size
    points += np.random.default_rng(0).uniform(-0.2, 0.2, points.shape) / size
    paths = [np.cumsum([0, *steps]) for steps in itertools.permutations((1, side, side**2))]
    cells = (numbers[:-1, :-1, :-1].reshape(-1, 1, 1) + np.int32(paths)).reshape(-1, 4)
    negative = np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]]) < 0  # a deck would turn those
    cells[negative, :2] = cells[negative, 1::-1]
    squares = np.int32([[0, 1, side + 1], [0, side + 1, side]])
    facets = (numbers[0, :-1, :-1].reshape(-1, 1, 1) + squares).reshape(-1, 3)
    tags = np.where(np.arange(len(cells)) < len(cells) // 2, 1, 2).astype(np.int32)
    return planish.Mesh(points, cells, tags=tags, facets=facets, facet_tags=np.full(len(facets), 3, np.int32))


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=55, help="cubes along each side")
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many runs is shown")
    parser.add_argument("--only", default="", help="only the rows whose name or extension contains this")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", FormatWarning)
    cube = tagged_cube(arguments.size)
    print(f"{len(cube.cells):,} tetrahedra\n")
    print("| Format | MB | Read, s | Write, s | Target, s |\n|---|---|---|---|---|")
    for name, suffix, options, limit in CASES:
        if arguments.only not in name + suffix:
            continue
        compressed = Source("VTU", binary=True, layout=Layout(Storage(compressor=ZLIB), {}, {}, {}))
        reads, writes = [], []
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "cube" + suffix)
            planish.write(
                path, dataclasses.replace(cube, source=compressed) if "zlib" in name else cube, **options
            )
            for repeat in range(arguments.repeats):
                seconds, mesh = timed(planish.read, path)
                reads.append(seconds)
                assert np.array_equal(mesh.cells, cube.cells) and np.allclose(
                    mesh.points, cube.points, 1e-14, 0
                )
                smoothed = dataclasses.replace(mesh, points=mesh.points * 1.001)
                writes.append(timed(planish.write, path.with_stem(f"out{repeat}"), smoothed)[0])
            size = path.stat().st_size / 1e6
        print(f"| {name} | {size:.0f} | {min(reads):.2f} | {min(writes):.2f} | {limit} |", flush=True)


if __name__ == "__main__":
    main()
