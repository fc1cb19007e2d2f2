"""Timing and memory of one call, and the table that the benchmarks print."""

import time
import tracemalloc

import kernel_times
import scorer

import planish
from planish import memory

ENOUGH_SECONDS = 2.0  # a call is repeated, up to three times, until it has run this long
COLUMNS = "workload", "tool", "seconds", "ratio", "cells", "min", "mean", "unit", "B/cell", "phases"
profiling = False  # whether each job is run once more, to time its kernels


class Timed:
    """A metric function that adds up the time spent in it, which is the caller's and is reported apart."""

    def __init__(self, function):
        self.function, self.seconds = function, 0.0

    def __call__(self, points):
        start = time.perf_counter()
        tensors = self.function(points)
        self.seconds += time.perf_counter() - start
        return tensors


def peak_bytes(call, device):
    """The most working memory that a call holds at once, its result included."""
    if device == "cuda":
        memory.pool().reset_peak()
        before = memory.pool().statistics().used
        call()
        return memory.pool().statistics().peak - before
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def run_verb(
    verb,
    points,
    cells,
    metric=None,
    *,
    where,
    warm=True,
    with_memory=False,
    scored=True,
    plain=False,
    parts=None,
    **options,
):
    """The best of a few calls, from NumPy to NumPy. `where` is "cuda", "auto" or a thread count.

    `plain` scores the result without its metric, as the peer's is. `parts` are further keywords of `Mesh`.
    """
    place = {"device": where} if isinstance(where, str) else {"device": "cpu", "threads": where}

    def call(given=metric):
        return getattr(planish, verb)(planish.Mesh(points, cells, **parts or {}), given, **place, **options)

    with_memory = with_memory and where != "auto"
    row = {"tool": "planish, " + {"cuda": "GPU", "auto": "auto", 1: "1 core"}.get(where, f"{where} cores")}
    if with_memory:
        row["bytes"] = peak_bytes(call, place["device"])
    elif warm:
        call()
    runs = []
    while len(runs) < 3 and sum(run[0] + run[1] for run in runs) < ENOUGH_SECONDS:
        timed, start = Timed(metric), time.perf_counter()
        result = call(timed if callable(metric) else metric)
        runs.append((time.perf_counter() - start - timed.seconds, timed.seconds, result.summary.seconds))
    row["seconds"], in_metric, phases = min(runs, key=lambda run: run[0])
    row["phases"] = ", ".join(f"{name} {seconds:.3g}" for name, seconds in phases.items())
    row["phases"] += f"; of those, metric function {in_metric:.2g}" * bool(in_metric)
    if scored:
        row |= scorer.score(
            result.points,
            result.cells,
            None if plain else metric if callable(metric) else result.summary.metric,
        )
    else:  # too large for the independent scorer
        measured = planish.quality(result, result.summary.metric)
        row |= {"cells": len(result.cells), "min": measured.min, "mean": measured.mean}
    if verb == "adapt":
        ending = "converged" if result.summary.converged else "NOT converged"
        row["phases"] += f"; {ending}, {row['cells'] / result.summary.predicted_cells:.2f} of the prediction"
    if profiling and where != "auto":
        row["phases"] += f"; {kernel_times.profile(call, where == 'cuda')}"
    if with_memory:
        row["B/cell"] = row["bytes"] / row["cells"]
    return row


def peer_row(name, result, metric=None):
    points, cells, seconds = result
    return {"tool": name, "seconds": seconds} | scorer.score(points, cells, metric)


def print_head(title, table):
    print(f"\n## {title}\n", flush=True)
    if table:
        print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)


def print_rows(workload, rows):
    """The ratio is the first row's time over each row's."""
    formats = {
        "seconds": ".3g",
        "ratio": ".1f",
        "cells": ",",
        "min": ".3f",
        "mean": ".3f",
        "unit": ".1%",
        "B/cell": ".0f",
    }
    first = None
    for row in rows:
        first = first or row["seconds"]
        row = row | {"workload": workload, "ratio": first / row["seconds"]}
        values = [format(row[name], formats.get(name, "")) if name in row else "" for name in COLUMNS]
        print(f"| {' | '.join(values)} |", flush=True)
