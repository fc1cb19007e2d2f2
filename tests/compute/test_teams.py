"""What the members of a team compute together is what one thread would, whatever the team's size."""

import numpy as np
import pytest

from planish.compute import team_kernel
from planish.compute.primitives import bit_count
from planish.compute.teams import (
    leads,
    own_bits,
    own_part,
    team_choice,
    team_max,
    team_min,
    team_or,
    team_rank,
    team_scan,
    team_scratch,
    team_size,
    team_sum,
    team_wait,
)

WIDTH = 45
# On a GPU, these give teams of every size, and last blocks that are not full.
COUNTS = [1, 1057, 5001, 10_001, 20_001, 40_001, 140_001]


def rows_of(count):
    """Each row has a length of its own, so that the teams of a warp part ways."""
    random = np.random.default_rng(count)
    return random.integers(-99, 99, (count, WIDTH)), random.integers(1, WIDTH + 1, count)


@team_kernel
def _combine(i, values, lengths, results):
    total, least, most, bits, cost, place = 0, 999.0, -999, 0, 999.0, 0
    for k in own_part(range(lengths[i])):
        value = values[i * WIDTH + k]
        total, least, most = total + value, min(least, value), max(most, value)
        bits |= (value > 0) << k
        if value < cost:
            cost, place = float(value), k
    bits = team_or(bits)
    total, positive = team_sum((total, bit_count(own_bits(bits))))
    results[i] = total, int(team_min(least)), team_max(most), bits, positive, team_choice(cost, place)[1]


@pytest.mark.parametrize("count", COUNTS)
def test_members_combine_their_parts(backend, count):
    values, lengths = rows_of(count)
    results = backend.empty((count, 6), np.int64)
    backend.run(_combine, count, backend.borrow(values.ravel()), backend.borrow(lengths), results)
    kept = np.ma.masked_where(np.arange(WIDTH) >= lengths[:, None], values)
    bits = (kept > 0).filled(False) @ (1 << np.arange(WIDTH))
    expected = kept.sum(1), kept.min(1), kept.max(1), bits, (kept > 0).sum(1), kept.argmin(1)
    assert np.array_equal(backend.fetch(results), np.column_stack(expected))


@team_kernel
def _reverse_running_sums(i, values, lengths, results, visits):
    sums, total = team_scratch(WIDTH, 0), 0
    for first in range(0, lengths[i], team_size()):
        k = first + team_rank()
        before, step = team_scan(values[i * WIDTH + k] if k < lengths[i] else 0)
        if k < lengths[i]:
            sums[k] = total + before
        total += step
    team_wait()
    for k in own_part(range(lengths[i])):
        results[i * WIDTH + k] = sums[lengths[i] - 1 - k]
    if leads():
        visits[i] += 1


@pytest.mark.parametrize("count", COUNTS)
def test_members_share_a_table_that_no_other_team_sees(backend, count):
    values, lengths = rows_of(count)
    results, visits = backend.zeros(count * WIDTH, np.int64), backend.zeros(count, np.int64)
    arguments = backend.borrow(values.ravel()), backend.borrow(lengths), results, visits
    backend.run(_reverse_running_sums, count, *arguments)
    sources = lengths[:, None] - 1 - np.arange(WIDTH)
    expected = np.take_along_axis(values.cumsum(1) - values, sources, 1) * (sources >= 0)
    assert np.array_equal(backend.fetch(results), expected.ravel()) and (backend.fetch(visits) == 1).all()
