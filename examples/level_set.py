"""Cut a bracket out of a density, and draw it: `python examples/level_set.py docs/images/cut.png`."""

import io
import sys

import numpy as np
from matplotlib import pyplot
from PIL import Image

import planish

BARS = [[0, 0.15, 1.8, 0.5], [0, 0.85, 1.8, 0.5], [0, 0.15, 0.8, 0.7], [0, 0.85, 0.8, 0.3]]  # from, to
HALF_WIDTH, GREY_RIM, NOISE = 0.065, 0.04, 0.04


def density(points):
    """As topology optimisation leaves one: 1 in the bars, 0 between them, and some noise."""
    starts, ends = np.reshape(BARS, (-1, 2, 2)).transpose(1, 0, 2)
    ways, bars = points[:, None] - starts, ends - starts
    along = np.clip((ways * bars).sum(axis=2) / (bars * bars).sum(axis=1), 0, 1)
    distance = np.linalg.norm(ways - along[..., None] * bars, axis=2).min(axis=1)
    noise = np.random.default_rng(0).normal(0, NOISE, len(points))
    return np.clip(0.5 + 0.5 * np.tanh((HALF_WIDTH - distance) / GREY_RIM) + noise, 0, 1)


def main(path):
    plate = planish.adapt(planish.Mesh([[0, 0], [2, 0], [2, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]]), 0.04)
    values = density(plate.points)
    both = planish.cut(plate, values, 0.5)
    bracket = planish.cut(plate, values, 0.5, keep="outside", min_island=0.003)  # where it is above 0.5
    panels = {
        "a density at the vertices": (plate, values[plate.cells].mean(axis=1)),
        "planish cut": (both, both.tags == 2),
        "with one side kept": (bracket, bracket.tags == 2),
    }
    figure, axes = pyplot.subplots(1, len(panels), figsize=(12, 2.5), layout="constrained")
    for ax, (title, (mesh, shades)) in zip(axes, panels.items(), strict=True):
        style = {"cmap": "Blues", "vmin": 0, "vmax": 1.7, "edgecolors": "0.3", "linewidth": 0.25}
        ax.tripcolor(*mesh.points.T, mesh.cells, facecolors=1.0 * shades, **style)
        ax.set(xlim=(0, 2), ylim=(0, 1), aspect=1, title=f"{title}: worst {planish.quality(mesh).min:.2f}")
        ax.set_axis_off()
    drawn = io.BytesIO()
    figure.savefig(drawn, dpi=120)
    Image.open(drawn).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(path, optimize=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python examples/level_set.py PATH")
    main(sys.argv[1])
