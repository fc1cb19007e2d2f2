"""A body turns fully and travels five lengths, with planish and with mmgpy's move, on one core.

    python benchmarks/moving.py [2|3]

The worst cell is measured after up to six of the calls, in the metric that the first mesh was adapted to,
carried rigidly. mmgpy spreads by a Laplacian and then remeshes. Its own steps end at the first remeshing, so
it gets a call for each. It keeps the walls and is told the channel's size, but takes no metric along.
"""

import sys
import time
from pathlib import Path

import numpy as np

import planish

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import moving_body
from moving_body import BODY

# The size in the channel, that on the body, and the first height.
SIZES = {2: (0.1, 0.02, 1e-4), 3: (0.5, 0.15, 5e-3)}
CALLS, LOOKS = 60, 6


def boundary_of(points, cells):
    """Its facets, and which of those are not on the channel's walls."""
    sides = np.sort(np.concatenate([np.delete(cells, corner, axis=1) for corner in range(cells.shape[1])]))
    sides, counts = np.unique(sides, axis=0, return_counts=True)
    inside = (np.abs(2 * points / moving_body.CHANNEL[: points.shape[1]] - 1) < 0.99).all(axis=1)
    return sides[counts == 1], inside[sides[counts == 1]].all(axis=1)


def with_mmgpy(first, size):
    import mmgpy
    from mmgpy.lagrangian import move_mesh

    points, cells, dimension = first.points, first.cells.astype(np.int32), first.points.shape[1]
    for k in range(CALLS):
        facets, on_body = boundary_of(points, cells)
        boundary, body = (np.isin(np.arange(len(points)), rows) for rows in (facets, facets[on_body]))
        vectors = body[:, None] * moving_body.displacement(points, k / CALLS, (k + 1) / CALLS)
        start = time.process_time()
        mesh = (mmgpy.MmgMesh2D if dimension == 2 else mmgpy.MmgMesh3D)(points, cells)
        try:
            move_mesh(mesh, vectors, boundary_mask=boundary, hmax=size, nosurf=True, verbose=-1)
        except RuntimeError:
            return
        points, cells = mesh.get_vertices(), mesh.get_triangles() if dimension == 2 else mesh.get_tetrahedra()
        yield planish.Mesh(points, cells), time.process_time() - start


def with_planish(first, calls):
    start = time.process_time()
    for mesh in moving_body.journey(first, calls, device="cpu", threads=1):
        yield mesh, time.process_time() - start
        start = time.process_time()


def report(name, first, calls, results):
    seconds, worst, done = 0.0, 1.0, 0
    for done, (mesh, taken) in enumerate(results, 1):
        seconds += taken
        if done % max(calls // LOOKS, 1) == 0:
            worst = min(worst, planish.quality(mesh, moving_body.layer_metric(first, mesh, done / calls)).min)
    if done < calls:
        print(f"| {name} | fails in call {done + 1} of {calls} | | | | |", flush=True)
        return
    facets, on_body = boundary_of(mesh.points, mesh.cells)
    last = planish.Mesh(mesh.points, mesh.cells, facets=facets, facet_tags=BODY * on_body)
    height = np.median(moving_body.first_heights(last)) / np.median(moving_body.first_heights(first))
    print(
        f"| {name} | {done} | {seconds:.1f} | {len(mesh.cells):,} | {worst:.2g} | {height:.3g} |", flush=True
    )


def main(dimensions):
    for dimension in dimensions:
        size, on_body, height = SIZES[dimension]
        for first_layer in (height, None):
            first = moving_body.channel(dimension, size, on_body, first_layer, device="cpu")
            planish.move(first, np.eye(dimension)[0], BODY, device="cpu")  # loads the kernels
            print(f"\n{dimension}D, {len(first.cells):,} cells, first layer {first_layer}\n")
            print("| | calls | CPU seconds | cells | worst | first height over the input's |")
            print("|---" * 6 + "|")
            for calls in (1, CALLS):
                report("planish", first, calls, with_planish(first, calls))
            if dimension == 2 or first_layer:  # on the other, mmgpy takes many minutes
                report("mmgpy", first, CALLS, with_mmgpy(first, size))


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or [2, 3])
