"""Draw a mesh into pixels on its device, so that a picture costs the same bytes for any number of cells.

Each sample keeps the largest key that was drawn on it: the depth, then the light, then the facet. In a plane
the worse cell counts as nearer, so that bad cells show even where they are smaller than a pixel.
"""

import math
from typing import NamedTuple

import numpy as np

from planish.compute import Table, device_function, kernel
from planish.compute.primitives import Row, atomic_max, dot, sub, take
from planish.numerics.vectors import cross, unit
from planish.report.camera import Camera, is_plane
from planish.report.quality import Quality
from planish.topology.elements import element_of, member_of, others

SAMPLES = 2  # along each side of a pixel
MEMBER_BITS, LIGHT_BITS, DEPTH_BITS = 31, 5, 26
BRIGHTEST = 2**LIGHT_BITS - 1
LAMP = (-0.36, -0.48, 0.8)  # up and to the left of the viewer
AMBIENT = 0.6
IN_FRONT = 20.0  # picture heights by which the camera's chosen cell comes forward
INK = 0.75  # the darkness of an edge
BLUR = 4  # pixels over which edges are counted, to fade them where they would cover the cells


class Lens(NamedTuple):
    """A camera as kernels read it, with as many components as the points have, and lengths in samples."""

    centre: Row
    right: Row
    down: Row
    towards: Row
    normal: Row
    offset: float
    width: int
    height: int
    front: int


class Raster(NamedTuple):
    cells: np.ndarray  # for each pixel the cell, or -1
    shades: np.ndarray  # from 0 on a black edge to 1 in full light


@device_function
def _project(lens: Lens, point: Row) -> Row:
    ray = sub(point, lens.centre)
    column, row = 0.5 * lens.width + dot(lens.right, ray), 0.5 * lens.height + dot(lens.down, ray)
    return column, row, dot(lens.towards, ray)


@device_function
def _key(depth: float, label: int) -> int:
    """Any depth fits, and those near the camera's centre are told apart best."""
    level = int((1.0 + depth / (1.0 + abs(depth))) * (2 ** (DEPTH_BITS - 1) - 1))
    return level << (MEMBER_BITS + LIGHT_BITS) | label


@device_function
def _crossing(a: Row, b: Row, y: float, left: float, right: float) -> tuple[float, float]:
    """Widen a span by where an edge meets a row. Both cells of an edge must get the very same number."""
    low, high = (a, b) if a[1] < b[1] else (b, a)
    if not low[1] <= y < high[1]:
        return left, right
    x = low[0] + (y - low[1]) * (high[0] - low[0]) / (high[1] - low[1])
    return min(left, x), max(right, x)


@device_function
def _samples(low: float, high: float, count: int) -> range:
    return range(math.ceil(min(max(low - 0.5, 0.0), count)), math.ceil(min(max(high - 0.5, 0.0), count)))


@device_function
def _fill(lens: Lens, corners: Row, member: int, lift: float, keys: Table) -> None:
    a, b, c = _project(lens, corners[0]), _project(lens, corners[1]), _project(lens, corners[-1])
    normal = unit(cross(sub(b, a), sub(c, a)))
    light = 1.0 if len(lens.centre) == 2 else max(0.0, dot(normal, LAMP) * math.copysign(1.0, normal[2]))
    label = int(light * BRIGHTEST) << MEMBER_BITS | member
    for row in _samples(min(a[1], b[1], c[1]), max(a[1], b[1], c[1]), lens.height if normal[2] != 0.0 else 0):
        y = row + 0.5
        left, right = _crossing(a, b, y, 1.0 * lens.width, 0.0)
        left, right = _crossing(b, c, y, left, right)
        left, right = _crossing(c, a, y, left, right)
        for column in _samples(left, right, lens.width):
            depth = a[2] - (normal[0] * (column + 0.5 - a[0]) + normal[1] * (y - a[1])) / normal[2]
            atomic_max(keys, row * lens.width + column, _key(depth / lens.height + lift, label))
    x, y = (a[0] + b[0] + c[0]) / 3.0, (a[1] + b[1] + c[1]) / 3.0
    if len(lens.centre) == 2 and 0.0 <= x < lens.width and 0.0 <= y < lens.height:
        atomic_max(keys, int(y) * lens.width + int(x), _key(lift, label))


@device_function
def _beyond(lens: Lens, corners: Row) -> bool:
    for corner in corners:  # noqa: SIM110
        if dot(lens.normal, corner) < lens.offset:
            return False
    return True


@kernel
def _draw(
    cell: int, points: Table, elements: Table, facets_at: Table, ratios: Table, lens: Lens, keys: Table
) -> None:
    corners = take(points, elements[cell])
    chosen = cell == lens.front
    if _beyond(lens, corners) and not chosen:
        return
    lift = IN_FRONT if chosen else (-ratios[cell] if len(lens.centre) == 2 else 0.0)
    if len(corners) == 3:
        _fill(lens, corners, member_of(cell, 0), lift, keys)
        return
    for member in range(member_of(cell, 0), member_of(cell + 1, 0)):
        facet = others(elements, member)
        outer = min(facets_at[facet[0]], facets_at[facet[1]], facets_at[facet[-1]])
        if chosen or outer or _beyond(lens, take(points, facet)):
            _fill(lens, take(points, facet), member, lift, keys)


def _lens(camera: Camera, components: int) -> Lens:
    right, up, towards = camera.axes * SAMPLES / camera.pixel
    normal, offset = camera.cut or (np.zeros(3), 1.0)
    vectors = [tuple(vector[:components].tolist()) for vector in (camera.centre, right, -up, towards, normal)]
    size = SAMPLES * camera.width, SAMPLES * camera.height
    return Lens._make([*vectors, float(offset), *size, camera.front])


def _blurred(image: np.ndarray) -> np.ndarray:
    for _ in range(2):
        sums = np.pad(image, ((BLUR + 1, BLUR), (0, 0)), mode="edge").cumsum(axis=0)
        image = ((sums[2 * BLUR + 1 :] - sums[: -2 * BLUR - 1]) / (2 * BLUR + 1)).T
    return image


def _per_pixel(samples: np.ndarray) -> np.ndarray:
    return np.array([samples[i::SAMPLES, j::SAMPLES] for i in range(SAMPLES) for j in range(SAMPLES)])


def _keys(measured: Quality, camera: Camera) -> np.ndarray:
    mesh = measured.input
    lens = _lens(camera, 2 if is_plane(measured) else 3)
    table = mesh.device.full(lens.width * lens.height, -1, np.int64)
    ratios = measured.array("mean_ratio")
    mesh.device.run(_draw, mesh.cell_count, mesh.points, mesh.elements, mesh.facets_at(), ratios, lens, table)
    return mesh.device.fetch(table).reshape(lens.height, lens.width)


def relief(measured: Quality, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """At each sample, the height towards the viewer in samples, or -inf; and the light from 0 to 1."""
    keys = _keys(measured, camera)
    level = (keys >> (MEMBER_BITS + LIGHT_BITS)) / (2 ** (DEPTH_BITS - 1) - 1) - 1
    level = np.zeros(keys.shape) if is_plane(measured) else level.clip(-1 + 1e-9, 1 - 1e-9)
    heights = np.where(keys < 0, -np.inf, len(keys) * level / (1 - np.abs(level)))
    return heights, (keys >> MEMBER_BITS & BRIGHTEST) / BRIGHTEST


def draw(measured: Quality, camera: Camera) -> Raster:
    keys = _keys(measured, camera)
    members = keys.astype(np.int32) << 1  # the key's low bits
    borders = np.zeros(keys.shape, bool)
    borders[1:-1] = members[:-2] != members[2:]
    borders[:, 1:-1] |= members[:, :-2] != members[:, 2:]
    ink = _per_pixel(borders).mean(axis=0, dtype=np.float32)
    ink *= INK * (1 - _blurred(ink) ** 2) ** 2

    nearest = _per_pixel(keys).max(axis=0)
    light = AMBIENT + (1 - AMBIENT) / BRIGHTEST * (nearest >> MEMBER_BITS & BRIGHTEST)
    cells = np.where(nearest < 0, -1, element_of(nearest & (2**MEMBER_BITS - 1)))
    return Raster(cells, light * (1 - ink))
