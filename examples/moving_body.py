"""A body with a boundary layer turns fully while it travels five of its lengths along a channel.

python examples/moving_body.py docs/images/moving-body.png
"""

import sys

import numpy as np

import planish

BODY = 3  # the tag of its facets
AXES = np.array([0.5, 0.2, 0.3])
START, TRAVEL = np.array([1.5, 1.5, 1.5]), np.array([5.0, 0.0, 0.0])
CHANNEL = np.array([8.0, 3.0, 3.0])


def shell(dimension, divisions):
    """One ring of cells from an ellipse or ellipsoid to the channel's walls, and the body's facets."""
    lattice = np.indices((divisions + 1,) * dimension).reshape(dimension, -1).T
    lattice = lattice[((lattice == 0) | (lattice == divisions)).any(axis=1)]
    number, steps = {tuple(point): k for k, point in enumerate(lattice)}, np.eye(dimension, dtype=int)
    facets = []
    for corner in lattice:
        for axis in np.flatnonzero(corner % divisions == 0):
            ways = np.delete(steps, axis, axis=0)
            for order in {0, dimension - 2}:
                path = np.cumsum([corner, *np.roll(ways, order, axis=0)], axis=0)
                if path.max() <= divisions:
                    facets.append([number[tuple(point)] for point in path])
    facets, count, cube = np.array(facets), len(lattice), 2 * lattice / divisions - 1
    cells = [np.c_[facets[:, : k + 1], facets[:, k:] + count] for k in range(dimension)]
    round_points = np.tan(np.pi / 4 * cube)
    inner = (
        START[:dimension] + AXES[:dimension] * round_points / np.linalg.norm(round_points, axis=1)[:, None]
    )
    outer = START[:dimension] * (1 + cube)
    outer[:, 0] = np.where(cube[:, 0] == 1, CHANNEL[0], outer[:, 0])
    tags = np.full(len(facets), BODY)
    return planish.Mesh(np.r_[inner, outer], np.concatenate(cells), facets=facets, facet_tags=tags)


def channel(dimension, size=0.2, on_body=0.05, first_layer=1e-3, growth=1.25, **options):
    mesh = planish.adapt(shell(dimension, 8), size={None: size, BODY: on_body}, **options)
    if not first_layer:
        return mesh
    return planish.adapt(mesh, first_layer={BODY: first_layer}, layer_growth=growth, **options)


def displacement(points, start, stop):
    """Of the body's points, from one share of its way to another."""
    dimension, angle = points.shape[1], 2 * np.pi * (stop - start)
    rotation = np.eye(dimension)
    rotation[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    before, after = ((START + share * TRAVEL)[:dimension] for share in (start, stop))
    return after + (points - before) @ rotation.T - points


def journey(mesh, calls, **options):
    """The mesh after each of so many equal parts of the way."""
    for k in range(calls):

        def path(points, share, k=k):
            return displacement(points, k / calls, (k + share) / calls)

        yield (mesh := planish.move(mesh, path, moving=BODY, **options))


def layer_metric(first, mesh, share):
    """The metric that `first` was adapted to, carried rigidly to the vertices of a later mesh."""
    values, axes = np.linalg.eigh(first.summary.metric)
    origin, units = np.zeros((1, len(values[0]))), np.eye(len(values[0]))
    axes = (units + displacement(units, 0, share) - displacement(origin, 0, share)).T @ axes
    logarithms = {"metric": axes * np.log(values)[:, None] @ axes.mT}
    carried = planish.Mesh(
        first.points + displacement(first.points, 0, share), first.cells, point_data=logarithms
    )
    values, axes = np.linalg.eigh(planish.transfer(carried, mesh).point_data["metric"])
    return axes * np.exp(values)[:, None] @ axes.mT


def first_heights(mesh):
    """Of the cell on each of the body's facets, in the order of those."""
    facets = np.sort(mesh.facets[mesh.facet_tags == BODY])
    cells = np.sort(mesh.cells[np.isin(mesh.cells, facets).sum(axis=1) >= facets.shape[1]])
    owners = {tuple(np.delete(cell, k)): cell for cell in cells for k in range(len(cell))}
    sizes = []
    for rows in (np.array([owners[tuple(facet)] for facet in facets]), facets):
        spokes = mesh.points[rows[:, 1:]] - mesh.points[rows[:, :1]]
        sizes.append(np.abs(np.linalg.qr(spokes.mT)[1].diagonal(axis1=1, axis2=2).prod(axis=1)))
    return sizes[0] / sizes[1]


def main(picture):
    from matplotlib import pyplot
    from PIL import Image

    first = channel(2)
    meshes = [first, *journey(first, 3)]
    figure, axes = pyplot.subplots(2, 2, figsize=(11, 4.6), layout="constrained")
    for k, (ax, mesh) in enumerate(zip(axes.flat, meshes, strict=True)):
        metric = layer_metric(first, mesh, k / 3)
        planish.plot(mesh, metric, ax=ax, colorbar=False).set_axis_off()
        worst = planish.quality(mesh, metric).min
        ax.set_title(f"{120 * k}°: {len(mesh.cells):,} triangles, worst {worst:.2f}", fontsize=11)
    figure.savefig(picture, dpi=100)
    Image.open(picture).convert("RGB").quantize(32, Image.Quantize.FASTOCTREE).save(picture, optimize=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python examples/moving_body.py PICTURE")
    main(sys.argv[1])
