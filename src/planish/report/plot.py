"""`planish.plot`."""

from typing import Any

import numpy as np

from planish.errors import PlanishError
from planish.mesh.exchange import on_host
from planish.mesh.mesh import Mesh
from planish.report.camera import is_plane, overview
from planish.report.colours import INVERTED, level_of, palette
from planish.report.quality import Quality, quality
from planish.report.raster import draw


def _cell_values(measured: Quality, color: Any) -> np.ndarray:
    mesh = measured.mesh
    per_vertex = False
    if isinstance(color, str):
        fields = {**mesh.point_data, **mesh.cell_data, **({} if mesh.tags is None else {"tags": mesh.tags})}
        if color not in (*measured.measures, *fields):
            known = ", ".join(map(repr, dict.fromkeys((*measured.measures, *fields))))
            raise PlanishError(f"color: there is no measure or field {color!r}; there are {known}")
        per_vertex = color in mesh.point_data and color not in mesh.cell_data
        color = fields[color] if color in fields else getattr(measured, color)
    values = np.atleast_1d(on_host(color))
    if len(values) not in (len(mesh.cells), len(mesh.points)) or values.dtype.kind not in "biuf":
        raise PlanishError(
            f"color must hold a number for each cell ({len(mesh.cells)}) or vertex ({len(mesh.points)}), "
            f"not {values.dtype} of shape {values.shape}"
        )
    rows = values.reshape(len(values), -1).astype(np.float64)
    values = rows[:, 0] if rows.shape[1] == 1 else np.linalg.norm(rows, axis=1)
    per_cell = len(values) == len(mesh.cells) and not per_vertex
    return values if per_cell else values[on_host(mesh.cells)].mean(axis=1)


def plot(
    mesh: Mesh,
    metric: Any = None,
    *,
    color: Any = None,
    cut: Any = None,
    view: Any = None,
    centre: Any = None,
    radius: float | None = None,
    colorbar: bool = True,
    ax: Any = None,
    device: str = "auto",
    threads: int | None = None,
) -> Any:
    """Draw a mesh of any size with Matplotlib, coloured by mean ratio, and return the axes.

    Args:
        metric: the metric in which quality is measured, as for `quality`.
        color: the name of a measure of `quality` or of a field, "tags", or one value for each cell or
            vertex. Vectors and tensors show their norm.
        cut: "x", "y" or "z", a pair such as ("z", 0.5), or False for none. A volume is cut by default.
        view: the direction from a volume or a surface to the viewer.
        centre, radius: the point to zoom in on, and the distance from there to the top of the picture.
        ax: the axes to draw on; by default those of a new figure.
    """
    try:
        from matplotlib import cm, colors, pyplot
    except ImportError:
        raise PlanishError("plot needs Matplotlib: pip install 'planish[plot]'") from None

    measured = quality(mesh, metric, device=device, threads=threads)
    camera = overview(measured, cut, view)
    if centre is not None or radius is not None:
        if np.shape(centre) not in ((measured.input.points.shape[1],), (3,)) or not (radius and radius > 0):
            given = f"{centre!r} and {radius!r}"
            raise PlanishError(f"to zoom, give a point as centre and a positive radius, not {given}")
        camera = camera.zoomed(centre, radius)
    cells, shades = draw(measured, camera)
    if color is None:
        colours = palette() / 255
        ramp = colors.ListedColormap(colours[:INVERTED]).with_extremes(under=colours[INVERTED])
        scale = cm.ScalarMappable(colors.Normalize(0, 1), ramp)
        pixels = colours[level_of(measured.fetch("mean_ratio")[cells])]
    else:
        values = np.ma.masked_invalid(_cell_values(measured, color))
        scale = cm.ScalarMappable(colors.Normalize(values.min(), values.max()))
        pixels = scale.to_rgba(values[cells])[..., :3]

    ax = pyplot.subplots(figsize=(8, 5.6), layout="constrained")[1] if ax is None else ax
    (x, y, _), across, up = camera.centre, camera.width * camera.pixel / 2, camera.height * camera.pixel / 2
    image = np.dstack([pixels * shades[..., None], cells >= 0]).clip(0, 1)
    ax.imshow(image, extent=(x - across, x + across, y - up, y + up) if is_plane(measured) else None)
    if not is_plane(measured):
        ax.set_axis_off()
    if colorbar:
        extend = "min" if color is None and measured.inverted else "neither"
        label = "mean ratio" if color is None else color if isinstance(color, str) else ""
        ax.figure.colorbar(scale, ax=ax, extend=extend).set_label(label, parse_math=False)
    return ax
