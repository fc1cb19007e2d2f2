"""How the time of each verb grows with ten times the cells: CPU seconds on one thread, the best of two calls.

python benchmarks/growth.py [--cells N] [--only TEXT]
"""

import argparse
import math
import time
from dataclasses import replace

import numpy as np
import workloads

import planish
from planish import metric

ONE = {"device": "cpu", "threads": 1}


def front(points):
    return np.linalg.norm(points - 0.5, axis=1) - 0.3


def bent(mesh):
    """Two walls become curved."""
    points = mesh.points.copy()
    points[:, 1] += 0.1 * np.sin(3 * points[:, 0])
    return replace(mesh, points=points)


def jobs(cells, dimension):
    """For each name, the arguments of a verb. Only the verb is timed."""
    divisions = round((cells / math.factorial(dimension)) ** (1 / dimension))
    rough, size = planish.Mesh(*workloads.jittered(divisions, dimension, 0.3)), 1.2 / divisions
    coarse = planish.Mesh(*workloads.grid(3, dimension))
    even = planish.adapt(coarse, size, **ONE)
    values, errors = np.tanh(10 * front(even.points)), np.exp(-9 * even.points[even.cells[:, 0], 0])
    solved = replace(even, point_data={"u": values}, cell_data={"error": errors})
    piston = np.outer(even.points[:, 0] == 0, np.eye(dimension)[0]) * size
    return {
        "smooth": (planish.smooth, rough),
        "improve": (planish.improve, rough),
        "improve, curved": (planish.improve, bent(rough)),
        "improve, second order": (planish.improve, bent(rough.with_order(2))),
        "adapt from a coarse mesh": (planish.adapt, coarse, size),
        "adapt to a coarser one": (planish.adapt, even, 2 * size),
        "adapt with fields": (planish.adapt, solved, 0.9 * size),
        "cut": (planish.cut, even, front(even.points)),
        "move": (planish.move, even, piston),
        "quality": (lambda mesh, **place: planish.quality(mesh, **place).summary(), even),
        "transfer": (planish.transfer, solved, rough),
        "from_field": (metric.from_field, solved, "u"),
        "from_error": (metric.from_error, solved, "error"),
    }


def measured(verb, *arguments):
    """The seconds, and the cells of the meshes that go in and come out."""
    start = time.process_time()
    result = verb(*arguments, **ONE)
    seconds = time.process_time() - start
    return seconds, sum(len(each.cells) for each in (*arguments, result) if isinstance(each, planish.Mesh))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cells", type=float, default=100_000, help="about those of the smaller meshes")
    parser.add_argument("--only", default="", help="run only the jobs whose names contain this")
    options = parser.parse_args()
    print(
        "| Job | Time | With more cells | How many more | Ratio for ten times the cells |\n"
        + "|---" * 5
        + "|"
    )
    for dimension in (2, 3):
        both = jobs(options.cells, dimension), jobs(10 * options.cells, dimension)
        for name in both[0]:
            if options.only in (title := f"{name}, {dimension}D"):
                (small, few), (large, many) = (
                    min(measured(*sized[name]) for _ in range(2)) for sized in both
                )
                ratio = 10 * (large / many) / (small / few)
                print(
                    f"| {title} | {small:.3f} s | {large:.2f} s | {many / few:.1f} | {ratio:.1f} |",
                    flush=True,
                )
