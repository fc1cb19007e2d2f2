"""SU2's restart files: text, which ends in .csv, and binary, which ends in .dat.

Both are a table with a row for each vertex. SU2 finds the columns by their order, and not by their names.
"""

import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from planish.errors import PlanishError
from planish.io import render
from planish.io.ids import holds_ids
from planish.io.scan import Scanner, decode, shown
from planish.io.source import Solution, listed, warn_if_unended
from planish.mesh.blocks import flat_rows
from planish.mesh.mesh import Mesh

MAGIC = np.array(535532, "<i4").tobytes()
HEADER_WORDS = 5  # the magic number, the counts of columns and of rows, the bytes of a number or 0, a spare
NAME_BYTES = 33  # with the closing zero
AXES = "xyz"
NUMBER = "PointID"


def _conserved(dimension: int) -> list[str]:
    return ["Density", *(f"Momentum_{axis}" for axis in AXES[:dimension]), "Energy"]


def _internal_energy(columns: Mapping[str, np.ndarray], dimension: int) -> np.ndarray | None:
    """For each volume, which in an ideal gas is in proportion to the pressure. None for other solvers."""
    if not columns.keys() >= set(_conserved(dimension)):
        return None
    density, *momentum, energy = (columns[name].astype(np.float64) for name in _conserved(dimension))
    with np.errstate(all="ignore"):
        return energy - sum(part * (part / density) for part in momentum) / 2


def _binary(data: bytes) -> tuple[list[str], np.ndarray]:
    scanner = Scanner(data, binary=True)
    _, width, count, size, _ = scanner.array("<i4", HEADER_WORDS, "the header").tolist()
    if min(width, count) < 1:
        raise scanner.cut_short(f"it declares {width} columns of {count} values")
    names = scanner.array(f"S{NAME_BYTES}", width, "the list of names").tolist()
    table = scanner.array("<f4" if size == 4 else "<f8", width * count, "the table")
    return [decode(name.partition(b"\0")[0]) for name in names], table.reshape(count, width)


def _text(path: Path, data: bytes) -> tuple[list[str], np.ndarray]:
    heading = Scanner(data)
    try:
        (names,) = csv.reader([decode(heading.line()).rstrip(",")], skipinitialspace=True)
    except csv.Error:
        names = []
    if not names or names[0].strip().casefold() != NUMBER.casefold():
        raise PlanishError(
            "not a restart of SU2 7 or later, whose columns have commas between them and begin with "
            f'"{NUMBER}"; it starts with {shown(data)}'
        )
    scanner = Scanner(data.replace(b",", b" "))
    values, offsets = scanner.rows(heading.position, len(data), np.float64)
    if len(wrong := np.flatnonzero(np.diff(offsets) != len(names))):
        raise PlanishError(
            f"row {wrong[0] + 1} below the heading has {np.diff(offsets)[wrong[0]]} numbers for {len(names)} "
            "columns; the file is cut short or damaged"
        )
    table = values.reshape(-1, len(names))
    if (table[1:, 0] < table[:-1, 0]).any():
        table = table[np.argsort(table[:, 0])]
    if len(wrong := np.flatnonzero(table[:, 0] != np.arange(len(table)))):
        raise PlanishError(
            f"{NUMBER} does not count from 0 in steps of 1: it has {table[wrong[0], 0]:.12g} in place of "
            f"{wrong[0]}; give the restart of the whole mesh, and not a file of its surface"
        )
    warn_if_unended(path, data)
    return [name.strip() for name in names[1:]], table[:, 1:]


def load(path: Path, data: bytes, mesh: Mesh) -> Solution | None:
    """None for a .dat file that is Tecplot's."""
    if data.startswith(MAGIC):
        names, table = _binary(data)
    elif path.suffix.lower() == ".csv" or data.lstrip().startswith(f'"{NUMBER}"'.encode()):
        names, table = _text(path, data)
    else:
        return None
    axes = [name.lower() for name in names[:3]]
    if axes[:2] != list(AXES[:2]):
        raise PlanishError(f"its columns must begin with the coordinates x and y, not {listed(names[:2])}")
    dimension = 3 if axes == list(AXES) else 2
    if len(set(names)) < len(names) or not all(names):
        raise PlanishError(f"each column needs a name of its own, but they are {listed(names)}")
    columns = {name: table[:, k].astype(np.float64) for k, name in enumerate(names) if k >= dimension}
    energy = _internal_energy(columns, dimension)
    offset = energy is not None and 2 * np.count_nonzero(energy < 0) > len(energy)
    return Solution(columns, points=table[:, :dimension], layout=offset)


def _columns(mesh: Mesh, names: Sequence[str], dimension: int) -> dict[str, np.ndarray]:
    """Vectors are taken apart as SU2 does, which undoes what it did to make its files for ParaView."""
    columns: list[tuple[str, np.ndarray]] = []
    for name in names:
        rows = flat_rows(mesh.point_data[name]).reshape(len(mesh.points), -1)
        if rows.shape[1] == 3 and not rows[:, dimension:].any():
            rows = rows[:, :dimension]
        endings = AXES[:dimension] if rows.shape[1] == dimension else range(rows.shape[1])
        titles = [name] if rows.shape[1] == 1 else [f"{name}_{ending}" for ending in endings]
        columns += zip((render.one_line(title, ',"') for title in titles), rows.T, strict=True)
    titles = [*AXES[:dimension], *(title for title, _ in columns)]
    if twice := [title for k, title in enumerate(titles) if title in titles[:k]]:
        raise PlanishError(f"several columns would be called {listed(twice)}; rename or remove a field")
    return dict(columns)


def _check_state(mesh: Mesh, columns: Mapping[str, np.ndarray], dimension: int, offset: bool) -> None:
    """Interpolation keeps these positive, as the pressure is concave in the conserved variables.

    With `offset` the energy came negative, as in some models of real gases, and says nothing of the pressure.
    """
    if (energy := _internal_energy(columns, dimension)) is None:
        return
    values = {"density": columns["Density"], "pressure": np.abs(energy) if offset else energy}
    for name, own in values.items():
        if len(wrong := np.flatnonzero(~((own > 0) & np.isfinite(own)))):
            place = ", ".join(f"{x:.6g}" for x in mesh.points[wrong[0]])
            raise PlanishError(
                f"the {name} is not a positive number at {len(wrong):,} vertices, the first of which is "
                f"{wrong[0]} at ({place}); SU2 cannot restart from that, so give a solution "
                "that has not diverged"
            )


def save(path: Path, mesh: Mesh, names: Sequence[str], came: Solution | None) -> render.Chunks:
    dimension = mesh.cells.shape[1] - 1
    if mesh.points[:, dimension:].size and np.ptp(mesh.points[:, dimension]) > 0:
        raise PlanishError(
            "an SU2 restart holds triangles only in the x-y plane, and this is a surface in 3D"
        )
    columns = _columns(
        mesh, [name for name in names if came or not holds_ids(mesh, "point", name)], dimension
    )
    if not came and columns.keys() >= set(_conserved(dimension)):
        columns = {name: columns[name] for name in _conserved(dimension)} | columns
    _check_state(mesh, columns, dimension, bool(came and came.layout))
    titles = [render.encode(title) for title in (*AXES[:dimension], *columns)]
    binary = path.suffix.lower() == ".dat"
    if binary and (long := [decode(title) for title in titles if len(title) >= NAME_BYTES]):
        raise PlanishError(
            f"{listed(long)}: a name has at most {NAME_BYTES - 1} bytes here; write .csv instead"
        )
    points = mesh.points[:, :dimension] / (came.unit if came else 1.0)
    return _document(titles, [points, *columns.values()], binary)


def _document(titles: list[bytes], columns: list[np.ndarray], binary: bool) -> Iterator[bytes]:
    table = np.column_stack(columns).astype("<f8", copy=False)
    if binary:
        yield MAGIC + np.array([len(titles), len(table), 0, 0], "<i4").tobytes()
        yield np.array(titles, f"S{NAME_BYTES}").tobytes()
        yield table.tobytes()
    else:
        yield b'"%s"\n' % b'","'.join([NUMBER.encode(), *titles])
        yield from render.table(np.arange(len(table)), table, separator=", ")
