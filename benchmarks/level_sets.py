"""`planish.cut` beside MMG's `-ls` on one core, by CPU time: `python benchmarks/level_sets.py`.

`--order` measures how the distance from the level falls with the size, and `--rounds` what fifty rounds of
advecting, cutting and adapting do to the count and the volume. `--device cuda --cells 1e7` times planish
alone on a lattice of so many tetrahedra, by the clock.
"""

import argparse
import math
import time
from functools import partial

import numpy as np
from workloads import determinants, grid

import planish

HAUSDORFF = 0.005 * math.sqrt(3)  # planish's widest default in the unit cube
REPEATS, ROUNDS = 3, 50
RADIUS = 0.3
BALL, ORBIT = 0.25, 0.15  # the radius of the body that is advected, and of its way round the cube's axis
STENCIL = {2: 25, 3: 50}  # the vertices that each advected value is interpolated from
RAYS = 500  # along which the level set's own volume is measured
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


def cube(size, dimension=3):
    return planish.adapt(planish.Mesh(*grid(2, dimension)), size, device="cpu")


def best_of(job, clock, repeats=REPEATS):
    """The result and the least time. A first run, which may have to compile, is not the least."""
    seconds = []
    for _ in range(repeats):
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
    print("| Level set | Mesher | Time | Cells | Quality | Ratio |")
    for level_set in LEVEL_SETS:
        values = level_set(mesh.points)
        theirs = mmg(mesh, values, size)
        print(f"| {level_set.__name__} | MMG | {figures(*theirs)} | |")
        for name, sizes in (("`size=`", {"size": size}), ("no size", {})):
            job = partial(planish.cut, mesh, values, **sizes, device="cpu", threads=1)
            ours = best_of(job, time.process_time)
            print(f"| | {name} | {figures(*ours)} | {theirs[1] / ours[1]:.0f} |", flush=True)


def distances(sizes):
    print("| Size | Level set | Vertices | Centres of facets |")
    for size in sizes:
        mesh = cube(size)
        for level_set in (sphere, torus):  # their values are distances
            result = planish.cut(mesh, level_set(mesh.points), device="cpu")
            corners = result.points[result.facets]
            most = (np.abs(level_set(at)).max() for at in (corners.reshape(-1, 3), corners.mean(axis=1)))
            print(f"| {size} | {level_set.__name__} | {' | '.join(f'{each:.1e}' for each in most)} |")


def cubic(mesh):
    """An interpolant of the field "phi" that is not planish's."""
    from scipy.interpolate import RBFInterpolator

    stencil = STENCIL[mesh.points.shape[1]]
    return RBFInterpolator(mesh.points, mesh.point_data["phi"], stencil, kernel="cubic", degree=3)


def linear(mesh):
    plain = planish.Mesh(mesh.points, mesh.cells, point_data={"phi": mesh.point_data["phi"]})
    return lambda at: planish.transfer(plain, planish.Mesh(at, mesh.cells), device="cpu").point_data["phi"]


INTERPOLANTS = {"cubic": cubic, "linear": linear}


def turned(points, angle):
    turn = np.eye(points.shape[1])
    turn[:2, :2] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    return (points - 0.5) @ turn + 0.5


def volume_of(field, centre):
    """Of the body round this centre where the field is negative, from its roots on rays. Its slope is 1."""
    turns, heights = np.arange(RAYS) * np.pi * (3 - 5**0.5), (2 * np.arange(RAYS) + 1) / RAYS - 1
    rays = np.c_[np.cos(turns), np.sin(turns)]
    rays = np.c_[rays * np.sqrt(1 - heights**2)[:, None], heights] if len(centre) == 3 else rays
    radii = np.full(RAYS, BALL)
    for _ in range(5):
        radii -= field(centre + radii[:, None] * rays)
    return ball_volume(radii, len(centre)).mean()


def ball_volume(radius, dimension):
    return np.pi * radius**2 * (4 / 3 * radius) ** (dimension - 2)


def rounds(size, dimension, advection, count):
    """A ball goes round. Unless the advection is "exact", its distance is given only at the start."""
    mesh, rows, options = cube(size, dimension), [], {"device": "cpu", "threads": 1}
    centre, angle = np.array([0.5 + ORBIT, 0.5, 0.5])[:dimension], 2 * np.pi / ROUNDS
    mesh.point_data["phi"] = np.linalg.norm(mesh.points - centre, axis=1) - BALL
    for _ in range(count):
        centre = turned(centre[None], angle)[0]
        if advection == "exact":
            mesh.point_data["phi"] = np.linalg.norm(mesh.points - centre, axis=1) - BALL
        else:
            mesh.point_data["phi"] = INTERPOLANTS[advection](mesh)(np.clip(turned(mesh.points, -angle), 0, 1))
        given = volume_of(cubic(mesh), centre)
        mesh = planish.adapt(planish.cut(mesh, "phi", **options), size, **options)
        volume = np.abs(determinants(mesh.points, mesh.cells[mesh.tags == 3])).sum()
        rows.append([len(mesh.cells), volume / math.factorial(dimension), given, mesh.summary.worst.quality])
    cells, volumes, given, worst = np.transpose(rows)
    print(f"{cells.min():,.0f} to {cells.max():,.0f} cells, the worst {worst.min():.2f}")
    for name, whole in (("the level set's", given), ("the exact body's", ball_volume(BALL, dimension))):
        errors = volumes / whole - 1
        print(
            f"volume against {name}: last {errors[-1]:+.2%}, from {errors.min():+.2%} to {errors.max():+.2%}"
        )


def alone(cells, device):
    def timed(name, *arguments):
        result, seconds = best_of(partial(planish.cut, *arguments, device=device), time.perf_counter, 2)
        summary = result.summary
        phases = ", ".join(f"{phase} {taken:.2f}" for phase, taken in summary.seconds.items())
        print(f"{name}: {seconds:.2f} s on {summary.device} ({phases})")
        print(f"  {len(result.cells):,} cells, worst {summary.worst.quality:.2f}", flush=True)
        return result

    mesh = planish.Mesh(*grid(round((cells / 6) ** (1 / 3)), 3))
    print(f"{len(mesh.cells):,} tetrahedra, from NumPy to NumPy")
    for level_set in LEVEL_SETS:
        timed(level_set.__name__, mesh, level_set(mesh.points))
    mesh.point_data["phi"] = sphere(mesh.points)
    mesh.tags = 1 + (mesh.points[mesh.cells[:, 0], 0] > 0.5).astype(np.int32)
    timed(
        "that result, at another level",
        timed("sphere, as a field in two materials", mesh, "phi"),
        "phi",
        0.01,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=0.05, help="the edge length in the unit cube")
    parser.add_argument("--order", action="store_true")
    parser.add_argument("--rounds", type=int, nargs="?", const=ROUNDS)
    parser.add_argument("--dimension", type=int, choices=(2, 3), default=3, help="of the rounds")
    parser.add_argument("--advection", choices=(*INTERPOLANTS, "exact"), default="cubic")
    parser.add_argument("--cells", type=float)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    if arguments.cells:
        alone(arguments.cells, arguments.device)
    elif arguments.rounds:
        rounds(arguments.size, arguments.dimension, arguments.advection, arguments.rounds)
    elif arguments.order:
        distances([arguments.size * factor for factor in (2, 1, 0.5)])
    else:
        beside_mmg(arguments.size)
