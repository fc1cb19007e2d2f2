import numpy as np
import pytest

from planish.io import render


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("signed", [False, True])
def test_integers_print_as_python_prints_them(dtype, signed):
    limits = np.iinfo(dtype)
    edges = [10**power + step for power in range(20) for step in (-1, 0, 1)] + [
        limits.max,
        limits.min * signed,
    ]
    values = np.array([value for value in edges * 20 if value <= limits.max], dtype)
    assert b"".join(render.table(values)).decode() == "".join(f"{value}\n" for value in values.tolist())


def test_long_tables_are_whole():
    rows = np.arange(300_000).reshape(-1, 3)
    assert b"".join(render.table(rows[:, :2], rows[:, 2])).splitlines() == [
        b"%d %d %d" % tuple(r) for r in rows
    ]
