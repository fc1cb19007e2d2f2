"""Line drawings: a part with its ridges and corners, and its worst cells inside its outline.

Lines are drawn into samples, as there may be millions. The few cells are polygons on top.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from planish.report.camera import Camera, in_space
from planish.report.colours import codes, level_of
from planish.report.features import Features
from planish.report.graphics import framed, rings
from planish.report.quality import BadCell, Quality
from planish.report.raster import SAMPLES, relief

SHADES = 12  # of the body, which are the first colours
FAINT, OUTLINE, HIDDEN_RIDGE, RIDGE, HIDDEN_CORNER, CORNER, PAPER = range(SHADES, SHADES + 7)
_INKS = "c3cad2", "7b8794", "9db7d9", "0b3d91", "f2b380", "d9480f", "ffffff"
COLOURS = np.array(
    [*np.outer(np.linspace(0.8, 0.97, SHADES), [250, 253, 255]), *(list(bytes.fromhex(c)) for c in _INKS)]
)
# In samples: the radii of the pens, and how far behind the body a line may be and still be seen.
THIN, THICK, DOT, SLACK = 1.0, 1.5, 7.0, 3.0
MANY_CORNERS = 1000  # from here on their dots are half as wide
BATCH = 4096  # lines


def _in_samples(camera: Camera, points: np.ndarray) -> np.ndarray:
    """The column, the row, and the height towards the viewer."""
    seen = (points - camera.centre) @ camera.axes.T * (1, -1, 1) / camera.pixel
    return SAMPLES * (seen + np.array([camera.width, camera.height, 0]) / 2)


def _along(camera: Camera, ends: np.ndarray) -> Iterator[np.ndarray]:
    """Points a sample apart, on the parts of lines that are in the picture."""
    last = SAMPLES * np.array([camera.width, camera.height]) - 0.5
    for first in range(0, len(ends), BATCH):
        start, stop = _in_samples(camera, ends[first : first + BATCH]).swapaxes(0, 1)
        way = stop - start
        pace = np.where(way[:, :2] == 0, 1e-30, way[:, :2])
        borders = np.array([-start[:, :2] / pace, (last - start[:, :2]) / pace])
        enters, leaves = (
            borders.min(axis=0).max(axis=1).clip(0),
            borders.max(axis=0).min(axis=1).clip(None, 1),
        )
        shares = (leaves - enters).clip(0)
        counts = np.where(enters <= leaves, shares * np.abs(way[:, :2]).max(axis=1) + 2, 0).astype(int)
        line = np.repeat(np.arange(len(counts)), counts)
        step = np.arange(len(line)) - (np.cumsum(counts) - counts)[line]
        yield start[line] + way[line] * (enters[line] + shares[line] * step / (counts[line] - 1))[:, None]


def _pen(radius: float) -> list[tuple[int, int]]:
    reach = range(-int(radius), int(radius) + 1)
    return [(down, right) for down in reach for right in reach if down**2 + right**2 <= radius**2]


class _Sheet:
    """Without a body, nothing is hidden. Inks that come later among the colours cover the others."""

    def __init__(self, camera: Camera, body: Quality | None = None) -> None:
        self.camera, shape = camera, (SAMPLES * camera.height, SAMPLES * camera.width)
        self.ground, self.inks = np.full(shape, PAPER, np.uint8), np.zeros(shape, np.uint8)
        self.heights = np.full(shape, -np.inf)
        if body is not None:
            heights, light = relief(body, camera)
            self.ground = np.where(heights > -np.inf, light * (SHADES - 1) + 0.5, PAPER).astype(np.uint8)
            # The lowest nearby, or a steep face would hide its own border.
            self.heights = reduce(np.minimum, (np.roll(heights, shift, (0, 1)) for shift in _pen(THICK)))

    def draw(
        self, ends: np.ndarray, ink: int, radius: float, hidden: tuple[int, float] | None = None
    ) -> None:
        """Lines between pairs of points. Where the body hides them they get the ink and radius `hidden`."""
        seen, behind = np.zeros((2, *self.inks.shape), bool)
        for points in _along(self.camera, ends):
            columns, rows = points[:, :2].astype(int).clip(0, np.array(seen.shape[::-1]) - 1).T
            shows = points[:, 2] + SLACK >= self.heights[rows, columns]
            seen[rows[shows], columns[shows]] = behind[rows[~shows], columns[~shows]] = True
        self._stamp(seen, ink, radius)
        if hidden:
            self._stamp(behind, *hidden)

    def _stamp(self, marks: np.ndarray, ink: int, radius: float) -> None:
        (rows, columns), (height, width) = np.nonzero(marks), marks.shape
        for down, right in _pen(radius):
            places = (rows + down).clip(0, height - 1), (columns + right).clip(0, width - 1)
            self.inks[places] = np.maximum(self.inks[places], ink)

    def svg(self, on_top: str = "") -> str:
        return framed(self.camera, np.where(self.inks, self.inks, self.ground), COLOURS, on_top)


def ridges_and_corners(features: Features, camera: Camera, body: Quality | None) -> str:
    """What the `body` hides is pale."""
    sheet, points = _Sheet(camera._replace(cut=None), body), features.points
    sheet.draw(points[features.silhouette(camera)], OUTLINE, THIN, (FAINT, THIN))
    sheet.draw(points[features.ridges], RIDGE, THICK, (HIDDEN_RIDGE, THIN))
    dot = DOT / (1 + (len(features.corners) >= MANY_CORNERS))
    sheet.draw(points[features.corners[:, None].repeat(2, axis=1)], CORNER, dot, (HIDDEN_CORNER, 0.7 * dot))
    return sheet.svg()


def _polygons(measured: Quality, camera: Camera, cells: Sequence[BadCell]) -> str:
    """From the back to the front. Their wide borders show even a cell that is smaller than a pixel."""
    seen = _in_samples(camera, in_space(measured.corners([bad.cell for bad in cells]))) / SAMPLES
    levels, colours, parts = level_of(np.array([bad.quality for bad in cells])), codes(), []
    for cell in np.argsort(seen[..., 2].mean(axis=1)):
        faces = sorted(
            itertools.combinations(seen[cell].tolist(), 3), key=lambda face: sum(p[2] for p in face)
        )
        path = "".join("M" + "L".join(f"{x:.1f} {y:.1f}" for x, y, _ in face) + "Z" for face in faces)
        colour = colours[levels[cell]]
        parts.append(f'<path class="rim" d="{path}"/><path class="cell" stroke="{colour}" d="{path}"/>')
        for face in faces:
            corners = " ".join(f"{x:.1f},{y:.1f}" for x, y, _ in face)
            parts.append(f'<polygon fill="{colour}" points="{corners}"/>')
    return "".join(parts)


def cells_in_outline(
    measured: Quality, features: Features, camera: Camera, cells: Sequence[BadCell], marked: int
) -> str:
    """The first `marked` cells get a numbered ring."""
    sheet = _Sheet(camera)
    sheet.draw(features.points[np.vstack([features.silhouette(camera), features.ridges])], OUTLINE, THIN)
    marks = rings(camera, [bad.position for bad in cells[:marked]])
    return sheet.svg(_polygons(measured, camera, cells) + marks)
