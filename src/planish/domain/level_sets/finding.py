"""Find the level sets of a mesh from a file, which has no place for their names and levels.

A field is one if the interface is its level. Where `cut` has left the facets astride that, the value at each
corner is off the level by its excess over the mean of its facets. No other field follows their sizes so.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from planish.compute import Table, kernel, reduce
from planish.compute.primitives import Row, take, widen
from planish.compute.rows import as_type, gather, select_between
from planish.domain.input import InputMesh
from planish.domain.level_sets.parabolas import Samples, excess_at, recover_gradients, with_neighbours
from planish.memory import Array
from planish.mesh.exchange import on_host
from planish.mesh.level_sets import may_be_level_set, usual_interface
from planish.topology.elements import holds_all, is_cell
from planish.topology.location import Background
from planish.topology.stars import Stars, row_at, smallest_star

MOST_SPREAD = 0.1  # of the values on an interface, over their rise across it; twice that along one side
FEWEST_CORNERS = 8  # that can show an excess
UNEXPLAINED = 0.5  # the share of the squares about a likely level that the excess may leave
ROUND = 4.0  # times the excess: a level is round if it is a multiple of a power of ten above that
MOST_SCATTER = 0.35  # of the values about any other level and its excess, over that excess


class Astride(NamedTuple):
    """A level set whose level runs between the corners and the centres of the interface's facets."""

    name: str
    samples: Samples
    gradients: Array
    corners: Array  # those that are on no other facets
    facets: np.ndarray  # among those that are listed


def _candidates(mesh: InputMesh) -> tuple[list[str], np.ndarray]:
    """The fields that may be level sets, and their interface's facets. Either both are there or neither."""
    names = [name for name, field in mesh.mesh.point_data.items() if may_be_level_set(field)]
    facets = usual_interface(mesh.mesh) if names else np.empty(0, np.intp)
    return names if len(facets) else [], facets


def _values_of(mesh: InputMesh, name: str) -> Array:
    return as_type(mesh.device, mesh.mesh.point_data[name], np.float64).reshape((mesh.vertex_count,))


@kernel
def _find_excess(
    i: int, corners: Table, mesh: Background, gradients: Table, marks: Table, found: Table
) -> None:
    found[i] = excess_at(mesh, gradients, marks, widen(corners[i]))


def _level_below(values: np.ndarray, excess: np.ndarray, likely: float) -> float | None:
    """A likely level shows itself by the values' sizes, and any other by how they vary.

    On an even polygon they hardly vary. But the levels that people choose are round numbers.
    """
    levels, squares = values - excess, float(np.mean(excess**2))
    step = 10.0 ** math.ceil(math.log10(ROUND * math.sqrt(squares))) if squares else 1.0
    for level in likely, round(levels.mean() / step) * step:
        if np.sum((levels - level) ** 2) < UNEXPLAINED * np.sum((values - level) ** 2) and (
            level == likely or np.mean((levels - level) ** 2) < UNEXPLAINED**2 * squares
        ):
            return level
    if levels.var() < min(values.var(), MOST_SCATTER**2 * squares):
        return float(levels.mean())
    return None


def find_astride(mesh: InputMesh) -> Iterator[Astride]:
    given, device = mesh.mesh, mesh.device
    names, facets = _candidates(mesh)
    if not names or mesh.is_surface or given.mid_nodes is not None:
        return
    counts = np.bincount(on_host(given.facets)[facets].ravel(), minlength=mesh.vertex_count)
    inner = np.flatnonzero((counts > 0) & (counts == device.fetch(mesh.facets_at())))
    if len(inner) < FEWEST_CORNERS:
        return
    corners, marks = as_type(device, inner, np.int32), as_type(device, counts > 0, np.uint8)
    near = with_neighbours(device, mesh.stars, corners, mesh.vertex_count)
    for name in names:
        values = _values_of(mesh, name)
        own, round_them = (device.fetch(gather(device, values, chosen)) for chosen in (corners, near))
        if not (np.isfinite(round_them).all() and 0.0 < np.ptp(own) < 2 * MOST_SPREAD * np.ptp(round_them)):
            continue
        samples = Samples(values, float(own.mean()), device.full(1, 1, np.int32), 0)
        excess = device.empty(len(own), np.float64)
        band = with_neighbours(device, mesh.stars, near, mesh.vertex_count)
        gradients = recover_gradients(device, mesh.background, samples, band)
        device.run(_find_excess, len(own), corners, mesh.background, gradients, marks, excess)
        if (level := _level_below(own, device.fetch(excess), given.level_sets.get(name, 0.0))) is not None:
            yield Astride(name, samples._replace(level=float(level)), gradients, corners, facets)


@kernel
def _measure_parting(i: int, facets: Table, stars: Stars, values: Table, found: Row) -> None:
    """The mean value on each facet; and the rise across it, if it parts lower values from higher ones."""
    (means, rises), row = found, widen(stars.elements[facets[i]])
    own = take(values, row[:-1])
    low, high = min(own), max(own)
    for place in smallest_star(stars, row[:-1]):
        cell = row_at(stars, place)
        if is_cell(cell) and holds_all(cell, row[:-1]):
            low, high = min(low, min(take(values, cell))), max(high, max(take(values, cell)))
    means[i] = 0.5 * (min(own) + max(own))
    rises[i] = high - low if low < min(own) and max(own) < high else 0.0


def _level_on(mesh: InputMesh, facets: np.ndarray, name: str) -> float | None:
    """The value that a field has on these facets, or all but has, if it passes through that at most."""
    device, count = mesh.device, len(facets)
    elements = as_type(device, mesh.cell_count + facets, np.int32)
    means, rises = (device.empty(count, np.float64) for _ in range(2))
    device.run(_measure_parting, count, elements, mesh.stars, _values_of(mesh, name), (means, rises))
    low, high = (float(reduce(device, means, how)) for how in ("min", "max"))
    leeway = MOST_SPREAD * float(reduce(device, rises, "max"))
    if not (high - low < leeway and 2 * len(select_between(device, rises, 0.0, 0.0)) < count):
        return None
    return 0.0 if low < high and max(-low, high) < leeway else 0.5 * (low + high)


def level_sets_of(mesh: InputMesh) -> dict[str, float]:
    """Those that it names, or else those of its interface."""
    if mesh.mesh.level_sets:
        return mesh.mesh.level_sets
    names, facets = _candidates(mesh)
    found = {each.name: each.samples.level for each in find_astride(mesh)} if names else {}
    levels = {name: found[name] if name in found else _level_on(mesh, facets, name) for name in names}
    return {name: level for name, level in levels.items() if level is not None}
