"""What second order adds to the time of `adapt`.

    python benchmarks/second_order.py [--device cpu|cuda] [--threads N] [--cells N]

Each mesh is adapted to the same sizes with its mid-side nodes and without them, and carries a field of six
columns. Times are the least of a few runs with warm kernels: of the processor, or on a GPU of the clock.
"""

import argparse
import time

import numpy as np
from workloads import grid

import planish

REPEATS = 3
CELLS_PER_UNIT = {2: 2.3, 3: 8.5}  # in a unit square or cube, with edges of length 1


def bent_block(dimension, divisions):
    """Of second order: a quarter of a thick ring, and in 3D a length of such a pipe."""
    mesh = planish.Mesh(*grid(divisions, dimension)).with_order(2)
    radius, angle = 0.5 + mesh.points[:, 0] / 2, np.pi / 2 * mesh.points[:, 1]
    mesh.points[:, :2] = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    mesh.point_data["stress"] = np.sin(mesh.points[:, :1] * np.arange(1, 7))
    return mesh


def least_time(mesh, sizes, place):
    clock, times = time.process_time if place["device"] == "cpu" else time.perf_counter, []
    for _ in range(REPEATS + 1):
        start = clock()
        result = planish.adapt(mesh, sizes, **place)
        times.append(clock() - start)
    return min(times[1:]), result


def measure(dimension, cells, place):
    size = (0.6 * CELLS_PER_UNIT[dimension] / cells) ** (1 / dimension)
    coarse = bent_block(dimension, 6)

    def sizes_at(mesh, phase):
        return size * 1.5 ** np.sin(5 * mesh.points[:, 0] + phase)

    last = planish.adapt(coarse, sizes_at(coarse, 0.0), **place)
    for start, second in (("a coarse mesh", coarse), ("the last round", last)):
        (plain, _), (curved, result) = (
            least_time(mesh, sizes_at(mesh, 1.0), place) for mesh in (second.with_order(1), second)
        )
        figures = f"{len(result.cells):,} | {plain:.3f} s | {curved:.3f} s | {curved / plain - 1:+.0%}"
        print(f"| {dimension}D | {start} | {figures} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cells", type=int, default=200_000)
    given = parser.parse_args()
    print("| | From | Cells | First order | Second order | Added |\n|---|---|---|---|---|---|")
    for dimension in (2, 3):
        measure(dimension, given.cells, {"device": given.device, "threads": given.threads})


if __name__ == "__main__":
    main()
