"""Where a picture of a mesh is seen from. All vectors have three components; a plane mesh lies at z = 0."""

from typing import Any, NamedTuple

import numpy as np

from planish.errors import PlanishError
from planish.report.quality import Quality

AXES = "xyz"
WIDTH, HEIGHT = 880, 640  # pixels, at most
FLATTEST = 4  # the largest ratio of a picture's sides
MARGIN = 1.04
SAMPLE = 50_000  # vertices that medians are taken of
CLOSE_UP = 2.5  # half the height of a close-up, in diameters of its cell
CROWDED = 0.25  # a window round half the vertices is worth a picture if it is this small beside the whole


class Cut(NamedTuple):
    """Cells are left out if all their vertices have `normal · point >= offset`."""

    normal: np.ndarray
    offset: float


class Camera(NamedTuple):
    centre: np.ndarray
    axes: np.ndarray  # rows: right, up, and towards the viewer
    pixel: float  # the side of a pixel, in the mesh's units
    width: int = WIDTH
    height: int = HEIGHT
    cut: Cut | None = None
    front: int = -1  # a cell that nothing may hide

    def project(self, point: Any) -> tuple[float, float]:
        """The column and row at which a point appears."""
        right, up, _ = self.axes @ (in_space(point) - self.centre) / self.pixel
        return float(self.width / 2 + right), float(self.height / 2 - up)

    def zoomed(self, centre: Any, radius: float) -> "Camera":
        """The same direction, with `radius` from the centre to the top of the picture."""
        return self._replace(centre=in_space(centre), pixel=2 * radius / HEIGHT, width=WIDTH, height=HEIGHT)


def in_space(points: Any) -> np.ndarray:
    points = np.asarray(points, np.float64)
    return points if points.shape[-1] == 3 else np.concatenate([points, 0 * points[..., :1]], axis=-1)


def is_plane(measured: Quality) -> bool:
    return measured.input.points.shape[1] == 2


def _points(measured: Quality) -> np.ndarray:
    return measured.input.device.fetch(measured.input.points)


def _sample(measured: Quality) -> np.ndarray:
    points = _points(measured)
    return in_space(points[:: 1 + len(points) // SAMPLE])


def _axes_towards(direction: Any) -> np.ndarray:
    towards = np.asarray(direction, np.float64)
    if towards.shape != (3,) or not 0 < np.linalg.norm(towards) < np.inf:
        raise PlanishError(f"view must be a direction of three numbers, not {direction!r}")
    towards = towards / np.linalg.norm(towards)
    right = np.cross((0, 1, 0) if abs(towards[2]) > 0.7 else (0, 0, 1), towards)
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(towards, right), towards])


def _aslant(direction: Any, sideways: float, upwards: float) -> np.ndarray:
    return np.array([sideways, upwards, 1.0]) @ _axes_towards(direction)


def _cut_at(measured: Quality, cut: Any) -> tuple[int, float]:
    """An axis and a position on it. By default the widest section, through the middle of the vertices."""
    if cut is None or isinstance(cut, bool):
        extent = np.ptp(measured.input.box, axis=0) * (1, 0.9, 1.5)  # z stays upright unless it is thin
        cut = AXES[int(np.argmin(extent))]
    name, position = cut if isinstance(cut, (tuple, list)) and len(cut) == 2 else (cut, None)
    if name not in tuple(AXES) or not isinstance(position, (int, float, np.number, type(None))):
        raise PlanishError(f"cut must be 'x', 'y', 'z', a pair such as ('z', 0.5), or False, not {cut!r}")
    axis = AXES.index(name)
    if position is None:
        low, high = measured.input.box[:, axis]
        position = np.median(_sample(measured)[:, axis])
        position = position if low < position < high else (low + high) / 2
    return axis, float(position)


def overview(measured: Quality, cut: Any = None, view: Any = None) -> Camera:
    """The whole mesh: a plane one from above, a surface aslant, and a volume cut open."""
    plane, axes = None, np.eye(3)
    if not is_plane(measured):
        axis, position = _cut_at(measured, cut)
        facing = np.diag([1.0, -1.0, 1.0])[axis]
        cutting = cut is not False if measured.input.dimension == 3 else bool(cut)
        slant = (0.4, 0.3) if cutting else (0.6, 0.55)
        axes = _axes_towards(_aslant(facing, *slant) if view is None else view)
        facing *= 1 if facing @ axes[2] >= 0 else -1
        plane = Cut(facing, position * facing[axis]) if cutting else None
    points = _points(measured)
    low, high = np.array([(seen.min(), seen.max()) for seen in axes[:, : points.shape[1]] @ points.T]).T
    span = (high - low)[:2] * MARGIN
    pixel = float(max(span[0] / WIDTH, span[1] / HEIGHT)) or 1.0
    width, height = np.maximum(np.rint(span / pixel), (WIDTH // FLATTEST, HEIGHT // FLATTEST))
    return Camera((low + high) / 2 @ axes, axes, pixel, int(width), int(height), plane)


def crowd(measured: Quality, whole: Camera) -> Camera | None:
    """The place where the vertices crowd, such as a wing in its far field, if the overview hides it."""
    points = _sample(measured)
    centre = np.median(points, axis=0)
    radius = 1.25 * float(np.median(np.linalg.norm(points - centre, axis=1)))
    return whole.zoomed(centre, radius) if 0 < 2 * radius < CROWDED * HEIGHT * whole.pixel else None


def close_up(measured: Quality, whole: Camera, cell: int) -> Camera:
    """One cell among its neighbours, with whatever stands in front of it cut away."""
    corners = in_space(measured.corners([cell])[0])
    centre = corners.mean(axis=0)
    diameter = float(np.linalg.norm(corners[:, None] - corners, axis=2).max()) or whole.pixel
    camera = whole.zoomed(centre, min(CLOSE_UP * diameter, HEIGHT * whole.pixel / 2))._replace(front=cell)
    if is_plane(measured):
        return camera
    if whole.cut is not None:
        return camera._replace(cut=Cut(whole.cut.normal, float(whole.cut.normal @ centre)))
    normal = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    if np.linalg.norm(normal) > 0:
        outward = normal if normal @ (centre - whole.centre) >= 0 else -normal
        camera = camera._replace(axes=_axes_towards(_aslant(outward, 0.2, 0.2)))
    return camera._replace(cut=Cut(camera.axes[2], float(camera.axes[2] @ centre) + diameter))
