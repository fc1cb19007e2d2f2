"""Draw the README's picture: `python examples/picture.py docs/images/before-after.png`."""

import io
import sys

from demo import front, plate
from matplotlib import pyplot
from PIL import Image

import planish

CELLS = 2200


def main(path):
    poor = plate()
    adapted = poor
    for _ in range(3):  # as a solver would, find the field again on each new mesh
        metric = planish.metric.from_field(adapted, front(adapted.points), cells=CELLS, max_size=0.15)
        adapted = planish.adapt(adapted, metric, tolerance=0.0005)
    panels = {
        "input": (poor, None),
        "planish improve": (planish.improve(poor, "isotropic"), None),
        "planish adapt, to a field": (adapted, adapted.summary.metric),
    }
    figure, axes = pyplot.subplots(1, len(panels), figsize=(11, 4), layout="constrained")
    for ax, (title, (mesh, metric)) in zip(axes, panels.items(), strict=True):
        planish.plot(mesh, metric, ax=ax, colorbar=ax is axes[-1]).set_axis_off()
        quality = planish.quality(mesh, metric)
        ax.set_title(f"{title}\nworst {quality.min:.2f}, mean {quality.mean:.2f}", fontsize=11)
    drawn = io.BytesIO()
    figure.savefig(drawn, dpi=120)
    Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python examples/picture.py PATH")
    main(sys.argv[1])
