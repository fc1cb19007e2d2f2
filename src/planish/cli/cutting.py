"""`planish cut`: find the level set among the files, and read the tags that are asked for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from typer import BadParameter

import planish
from planish.cli import files, verbs
from planish.cli.console import Console
from planish.errors import PlanishError
from planish.io.source import is_bookkeeping
from planish.mesh.mesh import Mesh

UNCUT = "uncut"


def parse_tags(entries: Sequence[str]) -> dict[int | str | None, tuple[int, int] | None]:
    """From entries such as "3,2", "steel=11,12" and "4=uncut"."""
    tags: dict[int | str | None, tuple[int, int] | None] = {}
    for entry in entries:
        name, _, sides = entry.rpartition("=")
        pair = None
        if sides != UNCUT:
            try:
                inside, outside = map(int, sides.split(","))
            except ValueError:
                message = f"{entry!r} is none of IN,OUT and TAG=IN,OUT and TAG={UNCUT}"
                raise BadParameter(message, param_hint="--tags") from None
            pair = inside, outside
        if tags.setdefault(int(name) if name.removeprefix("-").isdecimal() else name or None, pair) != pair:
            raise BadParameter(f"two pairs are given for {name or 'the whole mesh'}", param_hint="--tags")
    return tags


def _find_level_set(given: str | None, target: Path, mesh: Mesh) -> str | None:
    """If none is named, it is the one scalar field that the mesh has."""
    if given is None:
        scalars = [
            name
            for name, values in mesh.point_data.items()
            if values.size == len(values) and values.dtype.kind == "f" and not is_bookkeeping(name)
        ]
        if len(scalars) != 1:
            raise PlanishError(
                "name a vertex field or a .sol file with --level-set; the scalar fields of the mesh are: "
                + (", ".join(map(repr, scalars)) or "none")
            )
        given = scalars[0]
    return files.attach_metric(mesh, given, target, "level_set")


class _Steps(verbs.Steps):
    def __init__(self, console: Console, level_set: str | None, target: Path) -> None:
        super().__init__(console, "cut")
        self._level_set, self._target = level_set, target

    def read(self, source: Path, solution: Sequence[Path]) -> Mesh:
        mesh = super().read(source, solution)
        self._level_set = _find_level_set(self._level_set, self._target, mesh)
        return mesh

    def call(self, mesh: Mesh, metric: Any, **options: Any) -> Mesh:
        return planish.cut(mesh, level_set=self._level_set, metric=metric, **options)


def run(
    console: Console, target: Path, level_set: str | None = None, tags: Sequence[str] = (), **options: Any
) -> None:
    if tags:
        options["tags"] = parse_tags(tags)
    verbs.follow(_Steps(console, level_set, target), target=target, **options)
