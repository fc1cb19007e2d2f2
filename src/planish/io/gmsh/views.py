"""Fields, which Gmsh calls views: $NodeData and $ElementData."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from planish.errors import PlanishError
from planish.io import render
from planish.io.gmsh.layout import Layout, View
from planish.io.gmsh.stream import Input, Output
from planish.io.scan import Scanner, decode
from planish.io.source import MOVE_METRIC, is_bookkeeping

_MOST_PRIMES = 3  # after the name of a view that is taken; further views are numbered
_FREE_VALUES = 1 << 24  # 128 MB of fields, for a file of any size
_VALUES_PER_BYTE = 8  # a full view has under one, so this leaves room for many on small parts


class Values(NamedTuple):
    section: str
    name: str
    view: View
    ids: np.ndarray
    rows: np.ndarray


def read(scanner: Scanner, section: str, types: dict[str, str] | None, version: str) -> Values:
    def tags(what: str) -> list[bytes]:
        count = scanner.count(scanner.line(), f"the number of {what} tags of ${section}")
        if count > 100:
            raise scanner.error(f"${section} declares {count} {what} tags; a count in it is wrong")
        return [scanner.line() for _ in range(count)]

    strings, reals = tags("string"), tags("real")
    integers = [scanner.count(line, f"a count in ${section}") for line in tags("integer")]
    if len(integers) < 3 or not 0 < integers[1] < 2**16:
        raise scanner.error(f"${section} must state its time step, its components and its number of entries")
    stream = Input(scanner, section, types, np.float64)
    count, width = integers[2], integers[1]
    ids, rows = _read_blocks(stream, count, width) if version == "4.2" else stream.identified(count, width)
    stream.close()
    name = decode(strings[0].strip(b'"')) if strings else ""
    return Values(section, name or section, View(strings, reals, integers[0]), ids, rows)


def _read_blocks(stream: Input, count: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Version 4.2 lists the ids of a block first and then its values, as $Nodes does."""
    ids, rows = [np.empty(0, np.int64)], [np.empty((0, width))]
    for _ in range(stream.integers("uuuu")[0]):
        ids.append(stream.counted("u"))
        rows.append(stream.take("d", len(ids[-1]) * width).reshape(-1, width))
    if (held := sum(map(len, ids))) != count:
        raise stream.scanner.error(f"${stream.name} declares {count} entries, but its blocks hold {held}")
    return np.concatenate(ids), np.concatenate(rows)


def gather_steps(found: list[Values]) -> dict[str, Values]:
    """One field for each view and time step. Later steps are called `name@step`."""
    fields: dict[str, Values] = {}
    primes: Counter[str] = Counter()
    for values in found:
        name = values.name
        if name in fields and fields[name].view.step != values.view.step:
            name = f"{name}@{values.view.step}"
        other = fields.get(name)
        if other and other.rows.shape[1] == values.rows.shape[1] and not np.isin(values.ids, other.ids).any():
            ids, rows = np.concatenate([other.ids, values.ids]), np.concatenate([other.rows, values.rows])
            fields[name] = values._replace(ids=ids, rows=rows)  # another part of the same view
            continue
        free = name
        while free in fields:
            primes[name] += 1
            free = name + ("'" * primes[name] if primes[name] <= _MOST_PRIMES else f"'{primes[name]}")
        fields[free] = values
    return fields


def check_size(fields: dict[str, dict[str, Values]], counts: dict[str, int], file_bytes: int) -> None:
    """Each field gets a row for every node or element, however few of them its view lists."""
    total = sum(counts[key] * values.rows.shape[1] for key in fields for values in fields[key].values())
    if total > max(_FREE_VALUES, _VALUES_PER_BYTE * file_bytes):
        raise PlanishError(
            f"its views list so few entries that filling the rest would take {total:,} values; "
            "save the mesh without them"
        )


def spread(
    name: str, values: Values, rows: np.ndarray, count: int, layout: Layout
) -> tuple[np.ndarray, np.ndarray]:
    """The field for all nodes or elements, and which of them the file gave it for."""
    field = np.full((count, values.rows.shape[1]), np.nan)
    given = np.zeros(count, bool)
    field[rows], given[rows] = values.rows, True
    layout.views[values.section, name] = values.view._replace(partial=not given.all())
    if is_bookkeeping(name) and name != MOVE_METRIC and (np.abs(values.rows) < 2**31).all():
        field = np.nan_to_num(field).astype(np.int32)
    return field[:, 0] if field.shape[1] == 1 else field, given


def _components(rows: np.ndarray) -> np.ndarray:
    """Gmsh's vectors and tensors have three dimensions."""
    if rows.shape[1:] in ((2,), (2, 2)):
        rows = np.pad(rows, [(0, 0)] + [(0, 1)] * (rows.ndim - 1))
    return rows.astype(np.float64, copy=False).reshape(len(rows), -1)


def write(
    out: Output, section: str, name: str, ids: np.ndarray, rows: np.ndarray, layout: Layout, version: str
) -> Iterator[Any]:
    quoted = render.encode('"' + render.one_line(name, '"') + '"')
    view = layout.views.get((section, name), View([quoted], [b"0"]))
    rows = _components(rows)
    if view.partial:
        given = ~np.isnan(rows).all(axis=1)
        ids, rows = ids[given], rows[given]
    tags = (view.strings, view.reals, [b"%d" % value for value in (view.step, *rows.shape[::-1])])
    head = [b"\n".join([b"%d" % len(lines), *lines, b""]) for lines in tags]
    if version != "4.2":
        return out.section(section, chain(head, out.table(("i", ids), ("d", rows))))
    head.append(out.line(("u", [1, len(ids), *((ids.min(), ids.max()) if len(ids) else (0, 0))])))
    head.append(out.line(("u", [len(ids)])))
    return out.section(section, chain(head, out.table(("u", ids)), out.table(("d", rows))))
