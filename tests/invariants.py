"""What must hold of the result of every verb, checked in NumPy alone."""

import itertools
import math

import numpy as np

ROUNDING = 1e-12  # of the largest coordinate
PROBES = 200  # points of the walls that are compared with the other mesh's


def signed_sizes(points, cells):
    """Areas or volumes. Triangles are seen from above."""
    dimension = cells.shape[1] - 1
    corners = np.asarray(points, np.float64)[:, :dimension][cells]
    return np.linalg.det(corners[:, 1:] - corners[:, :1]) / math.factorial(dimension)


def measures(points, rows):
    """The length, area or volume of each row, in a space of any dimension."""
    corners = np.asarray(points, np.float64)[rows]
    triangular = np.linalg.qr((corners[:, 1:] - corners[:, :1]).mT, mode="r")
    return np.abs(np.linalg.det(triangular)) / math.factorial(rows.shape[1] - 1)


def _unique_rows(rows):
    order = np.lexsort(rows.T[::-1])
    fresh = np.r_[True, (np.diff(rows[order], axis=0) != 0).any(axis=1)]
    numbers = np.empty(len(rows), np.int64)
    numbers[order] = np.cumsum(fresh) - 1
    return rows[order][fresh], numbers


def facets_of(cells):
    """The distinct facets; for each corner of each cell, the one opposite; and how many cells each has."""
    sides = np.stack([np.delete(cells, corner, axis=1) for corner in range(cells.shape[1])], axis=1)
    facets, numbers = _unique_rows(np.sort(sides.reshape(-1, cells.shape[1] - 1), axis=1))
    return facets, numbers.reshape(cells.shape), np.bincount(numbers)


def _is_surface(mesh):
    return mesh.cells.shape[1] == mesh.points.shape[1] and np.ptp(mesh.points[:, 2]) > 0


def _folds(mesh, weights):
    """How many inner facets have both their cells on one side, if the cells have these orientations."""
    cells = mesh.cells
    _, numbers, counts = facets_of(cells)
    pairs = itertools.combinations(cells.T, 2)
    parity = sum((first > second).astype(int) for first, second in pairs)
    ranks = cells.argsort(axis=1).argsort(axis=1)
    sides = np.reshape(weights, (-1, 1)) * (-1) ** (parity[:, None] + ranks)
    return np.count_nonzero((np.bincount(numbers.ravel(), sides.ravel()) != 0) & (counts == 2))


def _materials(mesh, materials):
    tags = mesh.tags if materials is None else mesh.cell_data[materials]
    return np.zeros(len(mesh.cells), int) if tags is None else np.ravel(tags)


def walls_of(mesh, materials=None):
    """The boundary, the interfaces and the listed facets, each once."""
    facets, numbers, counts = facets_of(mesh.cells)
    tags, seen = np.repeat(_materials(mesh, materials), mesh.cells.shape[1]), np.empty(len(facets), int)
    seen[numbers.ravel()] = tags
    walls = counts != 2
    walls[numbers.ravel()[seen[numbers.ravel()] != tags]] = True
    rows = facets[walls] if mesh.facets is None else np.vstack([facets[walls], np.sort(mesh.facets, axis=1)])
    return _unique_rows(rows)[0] if len(rows) else rows


def distances(probes, points, rows, enough=0.0):
    """From each probe to the nearest of some edges or triangles, or to any that is near `enough`."""
    corners = np.asarray(points, np.float64)[rows]
    middles = corners.mean(axis=1)
    radii = np.linalg.norm(corners - middles[:, None], axis=2).max(axis=1)
    gaps = np.linalg.norm(probes[:, None] - middles, axis=2)
    least = np.linalg.norm(probes[:, None] - points[np.unique(rows)], axis=2).min(axis=1)
    likely = gaps <= np.sort(gaps, axis=1)[:, :4].max(axis=1, keepdims=True)
    for tried in (likely, ~likely):
        _lower(
            least,
            probes,
            corners,
            *np.nonzero(tried & (gaps - radii <= least[:, None]) & (least > enough)[:, None]),
        )
    return least


def _lower(least, probes, corners, probe, row):
    for count in range(1, corners.shape[1] + 1):
        for face in itertools.combinations(range(corners.shape[1]), count):
            spokes = (corners[row][:, face[1:]] - corners[row, face[0], None]).mT
            offsets = (probes[probe] - corners[row, face[0]])[:, :, None]
            weights = np.linalg.pinv(spokes) @ offsets
            inside = (weights >= 0).all(axis=(1, 2)) & (weights.sum(axis=(1, 2)) <= 1)
            misses = np.linalg.norm(offsets - spokes @ weights, axis=(1, 2))
            np.minimum.at(least, probe[inside], misses[inside])


def _check_cells(before, after):
    """Returns the sizes of the cells of both meshes; those that were inverted count against the rest."""
    if _is_surface(before):
        assert _folds(before, 1) or not _folds(after, 1), "neighbours have come to face opposite ways"
        old, new = measures(before.points, before.cells), measures(after.points, after.cells)
        assert new.min() > 0, "a cell is flat"
        return old, new
    old, new = signed_sizes(before.points, before.cells), signed_sizes(after.points, after.cells)
    assert np.abs(new).min() > 0, "a cell is flat"
    assert facets_of(after.cells)[2].max() <= 2, "a facet has more than two cells"
    assert not _folds(after, np.sign(new)), "cells overlap"
    tangled = _folds(before, np.sign(old))
    if tangled or len(np.unique(np.sign(old))) == 1:
        assert (np.sign(new) == np.sign(old.sum())).all(), "cells have lost the input's orientation"
    elif np.array_equal(before.cells, after.cells):
        assert (np.sign(new) == np.sign(old)).all(), "cells have lost the input's orientation"
    return old * np.sign(old.sum()) if tangled else np.abs(old), np.abs(new)


def _check_listed(mesh, rows, name):
    faces = itertools.combinations(range(mesh.cells.shape[1]), rows.shape[1])
    known = np.sort(np.vstack([mesh.cells[:, face] for face in faces]), axis=1)
    numbers = _unique_rows(np.vstack([known, np.sort(rows, axis=1)]))[1]
    assert np.isin(numbers[len(known) :], numbers[: len(known)]).all(), f"one of the {name} is on no cell"


def _check_same_place(before, old, after, new, slack, name):
    """Two sets of facets or edges cover the same place, once."""
    for source, rows, target, others in ((before, old, after, new), (after, new, before, old)):
        corners = np.asarray(source.points, np.float64)[rows[:: math.ceil(len(rows) / PROBES)]]
        probes = np.vstack([corners[:, 0], corners.mean(axis=1)])
        gap = distances(probes, target.points, others, slack).max()
        assert gap <= slack, f"{name} have moved by {gap:.3g}"
    was, now = measures(before.points, old).sum(), measures(after.points, new).sum()
    extent = np.ptp(before.points[old], axis=(0, 1)).max()
    assert abs(now - was) <= 20 * was * slack / extent, f"{name} measured {was!r}, and now {now!r}"


def check(before, after, *, tolerance=0.0, materials=None):
    """Assert that `after` is a valid, conforming mesh of the same materials, walls and tags as `before`.

    Args:
        tolerance: how far the walls may move, as a length. With 0 they stay but for rounding.
        materials: the cell field that was named as the materials.
    """
    assert np.isfinite(after.points).all() and after.points.shape[1] == before.points.shape[1]
    assert after.cells.min() >= 0 and after.cells.max() < len(after.points)
    spare = [len(mesh.points) - len(np.unique(mesh.cells)) for mesh in (before, after)]
    assert spare[1] <= spare[0] or after.mid_nodes is not None, "vertices have lost their cells"
    old_sizes, new_sizes = _check_cells(before, after)

    slack = tolerance + ROUNDING * np.abs(before.points).max()
    old_walls, new_walls = walls_of(before, materials), walls_of(after, materials)
    assert bool(len(old_walls)) == bool(len(new_walls))
    exposed = 0.0
    if len(old_walls):
        _check_same_place(before, old_walls, after, new_walls, slack, "the walls")
        exposed = measures(before.points, old_walls).sum()
    if _is_surface(before):
        _check_same_place(before, before.cells, after, after.cells, slack, "the triangles")
        exposed += 20 * old_sizes.sum() / np.ptp(before.points, axis=0).max()

    old_tags, new_tags = _materials(before, materials), _materials(after, materials)
    assert (before.tags is None) == (after.tags is None) and set(old_tags) == set(new_tags)
    for tag in np.unique(old_tags):
        was, now = old_sizes[old_tags == tag].sum(), new_sizes[new_tags == tag].sum()
        assert abs(now - was) <= slack * exposed, f"material {tag} had the size {was!r}, and now {now!r}"

    for part in ("facet", "edge"):
        old, new = getattr(before, f"{part}s"), getattr(after, f"{part}s")
        if old is None or not len(old):
            assert new is None or not len(new), f"{part}s were invented"
            continue
        _check_listed(after, new, f"{part}s")
        old_tags, new_tags = (
            np.zeros(len(rows), int) if (tags := getattr(mesh, f"{part}_tags")) is None else tags
            for mesh, rows in ((before, old), (after, new))
        )
        assert set(old_tags) == set(new_tags), f"the tags of {part}s have changed"
        for tag in np.unique(old_tags):
            name = f"the {part}s of tag {tag}"
            _check_same_place(before, old[old_tags == tag], after, new[new_tags == tag], slack, name)

    for name in ("corners", "pinned", "required"):
        if (held := getattr(before, name)) is not None:
            assert np.array_equal(before.points[held], after.points[getattr(after, name)]), f"{name} moved"


def check_identical(first, second):
    for name in ("points", "cells", "tags", "facets", "facet_tags", "edges", "edge_tags"):
        assert np.array_equal(getattr(first, name), getattr(second, name)), f"the {name} differ"
