"""What building a metric and carrying fields add to the time of `adapt`.

    python benchmarks/fields.py [--device cpu|cuda] [--threads N] [--cells N]

The input is what a solver loop has in hand: a mesh that was adapted to the field one step earlier, before
its front moved. Every time is the best of a few runs with warm kernels, from NumPy arrays to NumPy arrays.
"""

import argparse
import dataclasses
import time

import numpy as np
from workloads import grid

import planish
from planish.metric import from_field

REPEATS = 3
FRONT_STEP = 0.02  # half the front's thickness


def front(points, radius=0.6):
    return np.tanh(25 * (np.linalg.norm(points, axis=1) - radius)) + 0.1 * np.sin(4 * points).prod(axis=1)


def best(call, seconds=None):
    """The least time of a call, or of the phase that `seconds` reads from its result; and the result."""
    times = []
    for _ in range(REPEATS + 1):
        start = time.perf_counter()
        result = call()
        times.append(seconds(result) if seconds else time.perf_counter() - start)
    return min(times[1:]), result


def measure(dimension, cells, place):
    mesh = planish.Mesh(*grid({2: 64, 3: 16}[dimension], dimension))
    for _ in range(2):
        metric = from_field(mesh, front(mesh.points, 0.6 - FRONT_STEP), cells=cells, **place)
        mesh = planish.adapt(mesh, metric, **place)
    values, centres = front(mesh.points), mesh.points[mesh.cells].mean(axis=1)
    building, metric = best(lambda: from_field(mesh, values, cells=cells, **place))
    adapting, result = best(lambda: planish.adapt(mesh, metric, **place))

    def last_phase(**fields):
        loaded = dataclasses.replace(mesh, **fields)
        return best(
            lambda: planish.adapt(loaded, metric, **place), lambda out: out.summary.seconds["fields"]
        )[0]

    bare = last_phase()
    vertex = last_phase(point_data={f"u{k}": values + k for k in range(5)}) - bare
    conservative = last_phase(cell_data={f"u{k}": front(centres) + k for k in range(5)}) - bare
    shares = [building, vertex, building + vertex, conservative]
    print(
        f"| {dimension}D | {result.summary.device} | {len(result.cells):,} | {adapting:.3f} s |",
        *(f"{100 * seconds / adapting:.1f}% |" for seconds in shares),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--cells", type=int, default=200_000)
    options = parser.parse_args()
    print("| | Device | Cells | `adapt` | Metric | 5 vertex fields | Both | 5 cell fields |")
    print("|---|---|---|---|---|---|---|---|")
    for dimension in (2, 3):
        measure(dimension, options.cells, {"device": options.device, "threads": options.threads})


if __name__ == "__main__":
    main()
