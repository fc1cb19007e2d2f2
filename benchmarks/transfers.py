"""Transfers beside CuPy's and PyTorch's default calls. Needs a GPU and both libraries.

    python benchmarks/transfers.py [--sizes 4K 1M 1G] [--json FILE]

Every time is a median, and ends when the data has arrived. The libraries take turns, and host arrays
rotate through more memory than the processor caches.
"""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable
from functools import partial

import cupy
import numpy as np
import torch

from planish import memory

SIZES = ["4K", "64K", "256K", "1M", "3M", "8M", "16M", "48M", "128M", "1G"]
ROTATION_BYTES = 512 << 20
MOST_ROTATED = 512
ROUNDS = 3

Row = dict[str, float]

finish = cupy.cuda.runtime.deviceSynchronize  # the same wait for every library


def compare(calls: dict[str, Callable[[], object]], repeats: int) -> Row:
    """The median seconds of each call. Its result is dropped outside the timed part."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _, (name, call) in itertools.product(range(ROUNDS), calls.items()):
        for repeat in range(repeats + 1):
            start = time.perf_counter()
            result = call()
            finish()
            if repeat:
                samples[name].append(time.perf_counter() - start)
            del result
    return {name: statistics.median(times) for name, times in samples.items()}


def noise(nbytes: int) -> np.ndarray:
    return np.random.default_rng(nbytes).bit_generator.random_raw(nbytes // 8).view(np.uint8)


def by_size(nbytes: int) -> dict[str, Row]:
    values = noise(nbytes)
    count = min(max(ROTATION_BYTES // nbytes, 1), MOST_ROTATED)
    host = itertools.cycle([values.copy() for _ in range(count)]).__next__
    ours, cupys, torchs = memory.upload(values), cupy.asarray(values), torch.from_numpy(values).cuda()
    pinned = memory.upload(values, "pinned")
    assert np.array_equal(ours.download(), values) and np.array_equal(cupy.asarray(ours).get(), values)

    def link(source: memory.Array, target: memory.Array) -> Callable[[], object]:
        arguments = target.address, source.address, nbytes, cupy.cuda.runtime.memcpyDefault, 0
        return lambda: (cupy.cuda.runtime.memcpyAsync(*arguments), cupy.cuda.runtime.streamSynchronize(0))

    cases: dict[str, dict[str, Callable[[], object]]] = {
        "upload": {
            "planish": lambda: memory.upload(host()),
            "CuPy": lambda: cupy.asarray(host()),
            "PyTorch": lambda: torch.from_numpy(host()).cuda(),
        },
        "download, new array": {"planish": ours.download, "CuPy": cupys.get, "PyTorch": torchs.cpu},
        "download, existing array": {
            "planish": lambda: ours.download(host()),
            "CuPy": lambda: cupys.get(out=host()),
            "PyTorch": lambda: torch.from_numpy(host()).copy_(torchs),
        },
        "pinned upload": {"planish": lambda: memory.copy(pinned, ours), "link": link(pinned, ours)},
        "pinned download": {"planish": lambda: memory.copy(ours, pinned), "link": link(ours, pinned)},
    }
    repeats = min(max((128 << 20) // nbytes, 2), 100)
    return {name: compare(calls, repeats) for name, calls in cases.items()}


def odd_cases() -> dict[str, Row]:
    halves = noise(512 << 20).view(np.float32).reshape(16384, -1)[:, :4096]
    small = [piece.copy() for piece in noise(4096 * 1000).reshape(1000, -1)]

    def thousand(allocate: Callable[[], object]) -> Callable[[], None]:
        def run() -> None:
            for _ in range(1000):
                allocate()

        return run

    strided = {
        "planish": lambda: memory.upload(halves),
        "CuPy": lambda: cupy.asarray(halves),
        "PyTorch": lambda: torch.from_numpy(halves).cuda(),
    }
    many = {
        "planish": lambda: memory.upload_many(small),
        "CuPy": lambda: [cupy.asarray(array) for array in small],
        "PyTorch": lambda: [torch.from_numpy(array).cuda() for array in small],
    }
    allocations = {
        "planish": thousand(lambda: memory.empty(1 << 20, np.uint8)),
        "CuPy": thousand(lambda: cupy.empty(1 << 20, np.uint8)),
        "PyTorch": thousand(lambda: torch.empty(1 << 20, dtype=torch.uint8, device="cuda")),
    }
    return {
        "allocate and free 1 MiB": {name: total / 1000 for name, total in compare(allocations, 15).items()},
        "upload 1,000 arrays of 4 KiB": compare(many, 5),
        "upload half of each row, 256 MiB": compare(strided, 2),
    }


def within_device() -> dict[str, Row]:
    square, table = np.zeros((4096, 4096)), np.zeros((1 << 24, 3))
    libraries = {"planish": memory.upload, "CuPy": cupy.asarray}
    cases: dict[str, tuple[np.ndarray, Callable[..., object]]] = {
        "transpose 4096 × 4096 doubles": (square, lambda array: array.T.copy()),
        "reverse them": (square, lambda array: array.reshape(-1)[::-1].copy()),
        "copy a column of 16M × 3": (table, lambda array: array[:, 1].copy()),
        "fill it": (table, lambda array: array[:, 1].fill(1.5)),
        "copy a column of 4096 × 4096": (square, lambda array: array[:, 1].copy()),
        "fill that": (square, lambda array: array[:, 1].fill(1.5)),
    }
    return {
        title: compare({name: partial(call, upload(values)) for name, upload in libraries.items()}, 10)
        for title, (values, call) in cases.items()
    }


def show(title: str, row: Row, nbytes: int | None = None) -> None:
    def figure(seconds: float) -> str:
        return (
            f"{nbytes / seconds / 1e9:6.1f} GB/s" if nbytes and nbytes >> 20 else f"{seconds * 1e6:8.1f} µs"
        )

    best = min(seconds for name, seconds in row.items() if name != "planish")
    figures = "  ".join(f"{name} {figure(seconds)}" for name, seconds in row.items())
    print(f"{title:<33} {best / row['planish']:5.2f}x  {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", nargs="+", default=SIZES, help="such as 4K, 16M or 1G")
    parser.add_argument("--json", help="also write the seconds to this file")
    options = parser.parse_args()
    print(torch.cuda.get_device_name(), f"CuPy {cupy.__version__}, PyTorch {torch.__version__}")
    for _ in range(2):  # the first large transfers start planish's copy workers
        memory.upload(noise(512 << 20))
    results = {}
    for size in options.sizes:
        nbytes = int(size[:-1]) << {"K": 10, "M": 20, "G": 30}[size[-1].upper()]
        for name, row in by_size(nbytes).items():
            results[f"{size} {name}"] = row
            show(f"{size} {name}", row, nbytes)
    for name, row in (odd_cases() | within_device()).items():
        results[name] = row
        show(name, row)
    print(f"pinned staging memory: {memory.staging_bytes() >> 20} MiB")
    if options.json:
        with open(options.json, "w") as file:
            json.dump(results, file, indent=1)


if __name__ == "__main__":
    main()
