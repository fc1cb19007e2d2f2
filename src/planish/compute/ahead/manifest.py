"""The kernels and signatures that jobs are known to launch. `make manifest` writes `manifest.txt`.

Each line is one of these, where a member is `None`, `int`, `float`, an array such as `<f8[3]`, or a tuple:

    job FACT ...                      a sample job; the nth is bit n of a mask
    tuple NAME MODULE CLASS MEMBER ...
    kernel MODULE NAME MASK MEMBER ...

An entry that is out of date, or missing, only costs time.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from planish.compute.kernel import Kernel
from planish.memory import Array

PATH = Path(__file__).with_name("manifest.txt")
_SCALARS = {"None": None, "int": int, "float": float}


class Launch(NamedTuple):
    """A kernel and its signature, in the manifest's words."""

    module: str
    name: str
    members: tuple[str, ...]


class Manifest(NamedTuple):
    jobs: list[tuple[str, ...]]  # what was known of each before it began
    tuples: dict[str, tuple[str, ...]]
    launches: dict[Launch, int]  # a mask of the jobs that made it


def _spell(signature: Any, tuples: dict[str, tuple[str, ...]]) -> str:
    if not isinstance(signature, tuple):
        return getattr(signature, "__name__", "None")
    kind = signature[0]
    if kind is Array:
        return f"{signature[1].str}[{','.join(map(str, signature[2]))}]"
    words = (kind.__module__, kind.__qualname__, *(_spell(member, tuples) for member in signature[1:]))
    name = f"{kind.__name__}.{hashlib.sha256(' '.join(words).encode()).hexdigest()[:6]}"
    tuples[name] = words
    return name


def as_launch(kernel: Kernel, signature: Any, tuples: dict[str, tuple[str, ...]] | None = None) -> Launch:
    """The tuples that it names are added to `tuples`."""
    members = tuple(_spell(member, {} if tuples is None else tuples) for member in signature[1:])
    return Launch(kernel.function.__module__, kernel.function.__name__, members)


def _signature(word: str) -> Any:
    if word in _SCALARS:
        return _SCALARS[word]
    if word.endswith("]"):
        dtype, _, shape = word.partition("[")
        return Array, np.dtype(dtype), tuple(map(int, re.findall(r"\d+", shape)))
    module, name, *members = read().tuples[word]
    return getattr(import_module(module), name), *map(_signature, members)


def resolve(launch: Launch) -> tuple[Kernel, Any]:
    """A kernel may stand under another name than its function's."""
    kernels = {one.name: one for one in vars(import_module(launch.module)).values() if type(one) is Kernel}
    return kernels[f"{launch.module}.{launch.name}"], (tuple, *map(_signature, launch.members))


@cache
def read() -> Manifest:
    manifest = Manifest([], {}, {})
    for kind, *words in map(str.split, PATH.read_text("ascii").splitlines()):
        if kind == "job":
            manifest.jobs.append(tuple(words))
        elif kind == "tuple":
            manifest.tuples[words[0]] = tuple(words[1:])
        else:
            manifest.launches[Launch(words[0], words[1], tuple(words[3:]))] = int(words[2], 16)
    return manifest


def as_text(
    jobs: Iterable[tuple[str, ...]], tuples: Mapping[str, tuple[str, ...]], launches: Mapping[Launch, int]
) -> str:
    lines = [("job", *facts) for facts in jobs]
    lines += [("tuple", name, *words) for name, words in sorted(tuples.items())]
    lines += [("kernel", *one[:2], f"{mask:x}", *one.members) for one, mask in sorted(launches.items())]
    return "".join(" ".join(line) + "\n" for line in lines)
