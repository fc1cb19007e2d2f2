"""The host's side of PLANISH_DEBUG=1, in which kernels check their indices. `jit.bounds` has the checks."""

import inspect
import math
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from planish.compute.kernel import Kernel, Pointer
from planish.memory import Array

DEBUG = os.environ.get("PLANISH_DEBUG", "") not in ("", "0")

# The fields of a fault record. TABLE is a `CheckedTable.number`, or its complement if a column was wrong.
FAULTS, ITEM, INDEX, LENGTH, TABLE = FIELDS = range(5)

_locks: dict[tuple[int, Kernel], threading.Lock] = {}


class CheckedTable(NamedTuple):
    table: Array | Pointer
    length: int
    number: int  # among the tables of a launch, from 1; scratch tables have 0


class CheckedLaunch(NamedTuple):
    fault: Array
    arguments: tuple[Any, ...]


def _checked(value: Any, name: str, names: list[str]) -> Any:
    """`value` with a `CheckedTable` in place of each table, whose name is appended to `names`."""
    if isinstance(value, (Array, Pointer)):
        names.append(name)
        length = math.prod(value.shape[:1]) if isinstance(value, Array) else value.length
        return CheckedTable(value, length, len(names) - 1)
    if not isinstance(value, tuple):
        return value
    paths = [f".{field}" for field in getattr(value, "_fields", ())] or [f"[{i}]" for i in range(len(value))]
    members = [_checked(member, name + path, names) for member, path in zip(value, paths, strict=True)]
    return tuple.__new__(type(value), members)


def with_bounds_checks(run: Callable[..., None]) -> Callable[..., None]:
    """In debug mode, make a device's `run` wait for the kernel and raise its first fault."""

    def run_checked(device: Any, kernel: Kernel, count: int, *arguments: Any) -> None:
        fault, names = device.zeros(len(FIELDS), np.int64), ["a scratch table"]
        parameters = inspect.getfullargspec(kernel.function).args[1:]
        checked = [_checked(value, name, names) for value, name in zip(arguments, parameters, strict=True)]
        # Loaded code holds the address of one record. A forked child cannot use its parent's locks.
        with _locks.setdefault((os.getpid(), kernel), threading.Lock()):
            run(device, kernel, count, CheckedLaunch(fault, tuple(checked)))
            faults, item, index, length, table = device.fetch(fault).tolist()
        if faults:
            name = names[table] if table >= 0 else f"a row of {names[~table]}"
            fact = f"index {index} is outside {name}, of length {length}"
            raise IndexError(f"{kernel.name}, item {item}: {fact}")

    return run_checked if DEBUG else run
