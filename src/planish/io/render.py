"""Arrays as text, in chunks of bounded size. Floating-point numbers read back bit for bit."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

# Pieces of a file, in order: bytes, or contiguous arrays.
Chunks = Iterable[Any]

_CHUNK = 1 << 16  # numbers at a time, so that the scratch arrays stay in cache


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def one_line(name: str, forbidden: str = "") -> str:
    """A name that cannot end the line, or the field, that it is written in."""
    return "".join("_" if letter < " " or letter in forbidden else letter for letter in name)


@cache
def _digit_groups() -> np.ndarray:
    """Four digits to a word: 0 to 9999 without leading zeros, then with them. NUL is padding."""
    values = np.arange(10_000)[:, None]
    powers = np.array([1000, 100, 10, 1])
    padded = (values // powers % 10 + ord("0")).astype(np.uint8)
    return np.concatenate([padded * (values >= powers), padded]).view("<u4").ravel()


def _integers(values: np.ndarray, separators: np.ndarray) -> bytes:
    """Five times as fast as formatting each number: look up groups of digits, then drop the padding."""
    if values.min() < 0:
        pairs = zip(values.tolist(), separators.tolist(), strict=True)
        return b"".join(b"%d%c" % pair for pair in pairs)
    largest = int(values.max())
    groups = (len(str(largest)) + 3) // 4
    words = np.empty((len(values), groups + 1), "<u4")
    words[:, groups] = separators
    rest: Any = values.astype(np.int32 if largest < 2**31 else np.uint64)
    for group in reversed(range(groups)):
        higher = rest // 10_000
        places = np.minimum(rest, rest - higher * 10_000 + 10_000)
        words[:, group] = _digit_groups().take(places.astype(np.intp))
        rest = higher
    words[values == 0, groups - 1] = ord("0")
    return words.tobytes().translate(None, b"\0")


def ragged(values: np.ndarray, ends: np.ndarray, separator: str = " ") -> Iterator[bytes]:
    """Integers in lines that end at the offsets `ends`."""
    separators = np.full(len(values), ord(separator), np.uint8)
    separators[ends - 1] = ord("\n")
    for start in range(0, len(values), _CHUNK):
        yield _integers(values[start : start + _CHUNK], separators[start : start + _CHUNK])


def table(*columns: np.ndarray, separator: str = " ", pattern: str | None = None) -> Iterator[bytes]:
    """One line for each row of the arrays, which stand side by side. `pattern` lays out a row."""
    count = len(columns[0])
    if count == 0:
        return
    parts = [part.reshape(count, -1) for part in columns]
    codes = [_code(part.dtype) for part in parts for _ in range(part.shape[1])]
    step = max(_CHUNK // len(codes), 1)
    for start in range(0, count, step):
        rows = [part[start : start + step] for part in parts]
        if pattern is None and set(codes) == {"%d"} and count > 16:
            values = rows[0].ravel() if len(rows) == 1 else np.hstack(rows, dtype=np.int64).ravel()
            yield from ragged(values, np.arange(1, len(rows[0]) + 1) * len(codes), separator)
        else:
            line = pattern or separator.join(codes) + "\n"
            yield encode(line * len(rows[0]) % tuple(np.hstack(rows, dtype=object).ravel().tolist()))


def _code(dtype: np.dtype) -> str:
    return "%d" if dtype.kind != "f" else "%.9g" if dtype.itemsize < 8 else "%r"


def records(*columns: tuple[np.ndarray, str]) -> np.ndarray:
    """Packed binary rows, from arrays and the types to store them in."""
    count = len(columns[0][0])
    layout = [(f"f{index}", dtype, rows.shape[1:]) for index, (rows, dtype) in enumerate(columns)]
    packed = np.empty(count, layout)
    for index, (rows, _) in enumerate(columns):
        packed[f"f{index}"] = rows
    return packed.view(np.uint8)
