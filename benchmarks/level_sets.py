"""`planish.cut` beside MMG's `-ls` on one core, by CPU time: `python benchmarks/level_sets.py`.

`--order` measures how the distance from the level falls with the size, and `--rounds` what fifty rounds of
moving, cutting and adapting do to the count and the volume. `--device cuda --cells 1e7` times planish alone
on a lattice of so many tetrahedra, by the clock.
"""

import argparse
import math
import time

import numpy as np
from workloads import determinants, grid

import planish

HAUSDORFF = 0.005 * math.sqrt(3)  # planish's widest default in the unit cube
REPEATS, ROUNDS = 3, 50
RADIUS = 0.3
WAVES, NOISE = 24, 0.1  # of the density, and the scatter of its values from one vertex to the next


def sphere(points):
    return np.linalg.norm(points - 0.5, axis=1) - RADIUS


def torus(points):
    x, y, z = (points - 0.5).T
    return np.hypot(np.hypot(x, y) - 0.28, z) - 0.13


def gyroid(points):
    angles = 2 * np.pi * points + 0.3
    return (np.sin(angles) * np.cos(np.roll(angles, -1, axis=1))).sum(axis=1)


def density(points):
    """Like one from topology optimisation: members of 0 and 1 with a grey rim, and noise at every vertex."""
    random = np.random.default_rng(0)
    waves = np.cos(points @ random.normal(0, 6, (3, WAVES)) + random.uniform(0, 2 * np.pi, WAVES))
    grey = 0.5 + 0.5 * np.tanh(2 * waves.sum(axis=1) / math.sqrt(WAVES / 2))
    return 0.5 - np.clip(grey + random.normal(0, NOISE, len(points)), 0, 1)


LEVEL_SETS = sphere, torus, gyroid, density


def cube(size):
    return planish.adapt(planish.Mesh(*grid(2, 3)), size, device="cpu")


def best_of(job, clock):
    """The result and the least time. A first run, which may have to compile, is not the least."""
    seconds = []
    for _ in range(REPEATS):
        start = clock()
        result = job()
        seconds.append(clock() - start)
    return result, min(seconds)


def mmg(mesh, values, size):
    import mmgpy

    start = time.process_time()
    other = mmgpy.MmgMesh3D(np.array(mesh.points), np.array(mesh.cells, np.int32))
    other.remesh_levelset(values[:, None].copy(), verbose=-1, hsiz=size, hausd=HAUSDORFF)
    points, (cells, tags) = other.get_vertices(), other.get_tetrahedra_with_refs()
    return planish.Mesh(points, cells, tags=tags), time.process_time() - start


def figures(mesh, seconds):
    quality = planish.quality(mesh, device="cpu")
    return f"{seconds:.2f} s | {len(mesh.cells):,} | {quality.min:.2f} / {quality.mean:.2f}"


def beside_mmg(size):
    mesh = cube(size)
    print(f"{len(mesh.cells):,} tetrahedra")
    print("| Level set | MMG | Cells | Quality | planish | Cells | Quality | Ratio |")
    for level_set in LEVEL_SETS:
        values = level_set(mesh.points)
        ours = best_of(lambda: planish.cut(mesh, values, device="cpu", threads=1), time.process_time)  # noqa: B023
        theirs = mmg(mesh, values, size)
        print(f"| {level_set.__name__} | {figures(*theirs)} | {figures(*ours)} | {theirs[1] / ours[1]:.1f} |")


def distances(sizes):
    print("| Size | Level set | Vertices | Centres of facets |")
    for size in sizes:
        mesh = cube(size)
        for level_set in (sphere, torus):  # their values are distances
            result = planish.cut(mesh, level_set(mesh.points), device="cpu")
            corners = result.points[result.facets]
            most = (np.abs(level_set(at)).max() for at in (corners.reshape(-1, 3), corners.mean(axis=1)))
            print(f"| {size} | {level_set.__name__} | {' | '.join(f'{each:.1e}' for each in most)} |")


def rounds(size):
    """A ball goes round in a circle. Its distance is given at the vertices of each new mesh."""
    mesh, rows = cube(size), []
    for angle in np.linspace(0, 2 * np.pi, ROUNDS):
        values = sphere(mesh.points - 0.15 * np.array([np.cos(angle), np.sin(angle), 0]))
        mesh = planish.adapt(planish.cut(mesh, values, device="cpu"), size, device="cpu")
        volume = np.abs(determinants(mesh.points, mesh.cells[mesh.tags == 3])).sum() / 6
        rows.append(
            [len(mesh.cells), 100 * (volume / (4 / 3 * np.pi * RADIUS**3) - 1), mesh.summary.worst.quality]
        )
    for name, column in zip(
        ("cells", "error of the volume, in %", "worst cell"), np.transpose(rows), strict=True
    ):
        print(
            f"{name}: first {column[0]:.6g}, last {column[-1]:.6g}, {column.min():.6g} to {column.max():.6g}"
        )


def alone(cells, device):
    mesh = planish.Mesh(*grid(round((cells / 6) ** (1 / 3)), 3))
    print(f"{len(mesh.cells):,} tetrahedra, from NumPy to NumPy")
    for level_set in LEVEL_SETS:
        values = level_set(mesh.points)
        result, seconds = best_of(lambda: planish.cut(mesh, values, device=device), time.perf_counter)  # noqa: B023
        summary = result.summary
        phases = ", ".join(f"{phase} {taken:.2f}" for phase, taken in summary.seconds.items())
        print(f"{level_set.__name__}: {seconds:.2f} s on {summary.device} ({phases})")
        print(f"  {len(result.cells):,} cells, worst {summary.worst.quality:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=0.05, help="the edge length in the unit cube")
    parser.add_argument("--order", action="store_true")
    parser.add_argument("--rounds", action="store_true")
    parser.add_argument("--cells", type=float)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    if arguments.cells:
        alone(arguments.cells, arguments.device)
    elif arguments.rounds:
        rounds(arguments.size)
    elif arguments.order:
        distances([arguments.size * factor for factor in (2, 1, 0.5)])
    else:
        beside_mmg(arguments.size)
