"""Pictures and charts as inline SVG."""

import base64
import struct
import zlib
from collections.abc import Sequence

import numpy as np

from planish.report.camera import Camera
from planish.report.colours import INVERTED, LEVELS, codes, level_of, palette
from planish.report.edges import LONGEST, SHORTEST
from planish.report.quality import Quality
from planish.report.raster import draw

# A pixel is one byte, so that six pictures stay below 5 MB even if nothing in them compresses.
SHADES = 12
BACKGROUND = (LEVELS + 1) * SHADES
LENGTH_BINS = 24
CHART = 440, 170  # the area that the bars fill
LEFT, TOP, BOTTOM = 46, 10, 26
RATIO_TICKS = 0, 0.25, 0.5, 0.75, 1
PLAIN, UNIT = "#9aa5b1", "#5b9bd0"


def _png(pixels: np.ndarray, colours: np.ndarray) -> bytes:
    """`pixels` holds rows of `colours`, of which the last is transparent."""
    height, width = pixels.shape
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0),
        b"PLTE": colours.tobytes(),
        b"tRNS": b"\xff" * (len(colours) - 1) + b"\0",
        b"IDAT": zlib.compress(np.pad(pixels, ((0, 0), (1, 0))).tobytes(), 3),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )


def picture(measured: Quality, camera: Camera, marks: Sequence[Sequence[float]] = ()) -> str:
    """The mesh coloured by mean ratio, with a numbered ring at each mark."""
    cells, shades = draw(measured, camera)
    steps = np.linspace(0.23, 1, SHADES)
    shade = np.clip((shades - steps[0]) / (steps[1] - steps[0]) + 0.5, 0, SHADES - 1).astype(np.uint8)
    pixels = np.where(cells < 0, BACKGROUND, level_of(measured.fetch("mean_ratio")[cells]) * SHADES + shade)
    colours = np.vstack([(palette()[:, None] * steps[:, None]).reshape(-1, 3), (255, 255, 255)])
    return framed(camera, pixels, colours, rings(camera, marks))


def rings(camera: Camera, marks: Sequence[Sequence[float]]) -> str:
    parts = []
    taken: list[complex] = []
    for rank, (x, y) in enumerate(map(camera.project, marks), 1):
        if all(abs(complex(x, y) - other) > 30 for other in taken):
            taken.append(complex(x, y))
            parts.append(f'<circle cx="{x:.0f}" cy="{y:.0f}" r="13"/>')
            parts.append(f'<text x="{x + 15:.0f}" y="{y - 9:.0f}">{rank}</text>')
    return "".join(parts)


def framed(camera: Camera, pixels: np.ndarray, colours: np.ndarray, on_top: str) -> str:
    """An image that fills the camera's picture, under other SVG elements. See `_png`."""
    data = base64.b64encode(_png(pixels.astype(np.uint8), colours.astype(np.uint8))).decode()
    size = f'width="{camera.width}" height="{camera.height}"'
    return (
        f'<svg class="picture" viewBox="0 0 {camera.width} {camera.height}" {size} role="img">'
        f'<image {size} href="data:image/png;base64,{data}"/>{on_top}</svg>'
    )


def legend() -> str:
    fills = codes()
    boxes = [f'<rect x="{150 + 14 * i}" width="14" height="14" fill="{fills[i]}"/>' for i in range(LEVELS)]
    ticks = [f'<text x="{150 + 14 * LEVELS * t:g}" y="30">{t:g}</text>' for t in RATIO_TICKS]
    return (
        f'<svg class="chart legend" viewBox="0 0 450 36">'
        f'<rect x="48" width="14" height="14" fill="{fills[INVERTED]}"/>'
        f'<text x="55" y="30">flat or inverted</text>{"".join(boxes + ticks)}</svg>'
    )


def _bars(counts: np.ndarray, colours: Sequence[str], ticks: dict[float, str], most: int) -> str:
    """A histogram on a logarithmic scale, where a few bad cells among millions still show.

    `ticks` labels positions that count bars from the left, and `most` is the count at the top.
    """
    (width, height), decades = CHART, len(str(most))
    step, floor = width / len(counts), TOP + height

    def level(count: float) -> float:
        return float(floor - height * (np.log10(count) + 0.3) / (decades + 0.3))

    parts = []
    for power in range(decades + 1):
        y, label = level(10**power), f"{10 ** (power % 3)}{['', 'k', 'M', 'G'][power // 3]}"
        parts.append(f'<path d="M{LEFT} {y:.1f}h{width}"/>')
        parts.append(f'<text class="end" x="{LEFT - 6}" y="{y + 4:.1f}">{label}</text>')
    for i in np.flatnonzero(counts).tolist():
        y = level(counts[i])
        parts.append(
            f'<rect x="{LEFT + i * step + 0.5:.1f}" y="{y:.1f}" width="{step - 1:.1f}" '
            f'height="{floor - y:.1f}" fill="{colours[i]}"><title>{counts[i]:,}</title></rect>'
        )
    for at, text in ticks.items():
        parts.append(f'<text x="{LEFT + at * step:.1f}" y="{floor + 18}">{text}</text>')
    return f'<svg class="chart" viewBox="0 0 {LEFT + width + 26} {floor + BOTTOM}">{"".join(parts)}</svg>'


def quality_charts(meshes: Sequence[Quality]) -> list[str]:
    """One histogram for each mesh, all on the same scales."""
    levels = (level_of(mesh.fetch("mean_ratio")) for mesh in meshes)
    counts = [np.roll(np.bincount(row, minlength=LEVELS + 1), 1) for row in levels]
    ticks = {1 + LEVELS * t: f"{t:g}" for t in RATIO_TICKS}
    return [_bars(row, np.roll(codes(), 1).tolist(), ticks, int(np.max(counts))) for row in counts]


def length_charts(meshes: Sequence[Quality]) -> list[str]:
    """Bins are a whole number of half octaves wide or divide one, so that unit edges fill whole bins."""
    lengths = (mesh.fetch("edge_length") for mesh in meshes)
    octaves = [np.log2(np.maximum(row, row.max() * 1e-12 or 1.0), dtype=np.float64) for row in lengths]
    low, high = min(row.min() for row in octaves), max(row.max() for row in octaves)
    step = 2.0 ** np.ceil(np.log2(max(high - low, 1) / LENGTH_BINS))
    first = np.log2(SHORTEST) + step * np.floor((low - np.log2(SHORTEST)) / step)
    bins = max(int((high - first) / step) + 1, LENGTH_BINS // 2)
    counts = [np.bincount(((row - first) / step).astype(np.int32), minlength=bins) for row in octaves]
    borders = 2 ** (first + step * np.arange(bins + 1))
    unit = (borders[:-1] > 0.99 * SHORTEST) & (borders[1:] < 1.01 * LONGEST)
    ticks = {float(i): f"{borders[i]:.3g}" for i in range(0, bins + 1, 1 + bins // 6)}
    return [
        _bars(row, np.where(unit & mesh.has_metric, UNIT, PLAIN).tolist(), ticks, int(np.max(counts)))
        for mesh, row in zip(meshes, counts, strict=True)
    ]
