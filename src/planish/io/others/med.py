"""Salome's MED files, through meshlane, which knows only the layout of version 4."""

import io
from pathlib import Path
from typing import Any

import meshlane
import numpy as np

from planish.errors import PlanishError
from planish.io.hdf5 import datasets, h5py
from planish.io.others.reading import Found, from_neutral
from planish.io.source import listed

_VERSIONS = range(3, 7)
_BY_ROWS = 0  # MED_FULL_INTERLACE. Before version 6 every array was stored column by column
_FAMILIES = "point_tags"
_STEPS = "med:step_meta"
_UNREAD = {"JNT": "the joints", "EQS": "the equivalences", "STRUCT": "the structural elements"}


def _width(dataset: Any) -> int:
    """The numbers in one row of an array."""
    name = dataset.name.rpartition("/")[2]
    if name == "CO":
        return int(dataset.file["/".join(dataset.name.split("/")[:3])].attrs["NCO"])
    return dataset.size // int(dataset.attrs["NBR"]) if name in ("COO", "NOD") and dataset.size else 1


def _survey(file: Any) -> list[str]:
    version = [int(file["INFOS_GENERALES"].attrs[key]) for key in ("MAJ", "MIN")]
    if version[0] not in _VERSIONS:
        raise PlanishError(f"MED version {version[0]}.{version[1]} is not supported; save it as version 4")
    if any(mesh.attrs.get("REP", 0) for mesh in file["ENS_MAA"].values()):
        raise PlanishError("its coordinates are cylindrical or spherical; save it with Cartesian ones")
    groups: set[str] = set()
    file.visit(lambda name: groups.update(name.split("/")))
    return [words for name, words in _UNREAD.items() if name in groups]


def read(path: Path, data: bytes) -> Found:
    with h5py().File(image := io.BytesIO(data), "r+") as file:
        unread = _survey(file)
        for dataset in datasets(file):
            if dataset.attrs.get("ILC") == _BY_ROWS and (width := _width(dataset)) > 1:
                dataset[...] = dataset[()].reshape(-1, width).ravel(order="F")
        components = {name: field.attrs.get("NOM", b"") for name, field in file.get("CHA", {}).items()}
    neutral = meshlane.med.read(image)
    # Values at a cell's nodes or Gauss points mean nothing in another cell.
    within = [name for name, runs in neutral.cell_data.items() if any(np.ndim(run) > 2 for run in runs)]
    neutral.cell_data = {name: runs for name, runs in neutral.cell_data.items() if name not in within}
    unread += [f"the fields {listed(within)} at the nodes or Gauss points of cells"] * bool(within)
    # A new vertex would copy its neighbour's family. The sets are exact, and give new families.
    neutral.point_data.pop(_FAMILIES, None)
    neutral.point_tags, neutral.point_tag_groups = {}, {}
    neutral.components = {name: text.decode(errors="replace").split() for name, text in components.items()}
    return from_neutral(neutral, unread)


def _name_tags(neutral: Any) -> None:
    """If it has any groups, meshlane makes the families from those alone, so every tag needs one."""
    unnamed = [tags.copy() for tags in neutral.cell_data["cell_tags"]]
    for members in neutral.cell_sets.values():
        for tags, rows in zip(unnamed, members, strict=True):
            tags[rows] = 0
    for tag in np.setdiff1d(np.concatenate(unnamed), 0).tolist():
        neutral.cell_sets.setdefault(f"group_{tag}", [np.flatnonzero(tags == tag) for tags in unnamed])


def _list_steps(neutral: Any) -> None:
    """meshlane counts each kind of element of a cell field as another time step, unless it is told better."""
    known, steps = neutral.field_data.get(_STEPS, {}), dict[str, list[dict[str, Any]]]()
    for name in neutral.cell_data:
        field = meshlane.med._med._parse_med_field_name(name)[0]
        step = len(steps.setdefault(field, [])) // len(neutral.cells)
        given = known.get(field, [])[step : step + 1] or [{"ndt": step + 1}]
        steps[field] += given * len(neutral.cells)
    neutral.field_data[_STEPS] = known | steps


def write(path: Path, neutral: Any) -> None:
    """meshlane takes the names of components in the order in which it writes the fields."""
    grouped = neutral.cell_data.pop("gmsh:physical", None) is not None or neutral.cell_sets
    if grouped and "cell_tags" in neutral.cell_data and not getattr(neutral, "cell_tags", None):
        _name_tags(neutral)
    names = [
        name for name in (*neutral.point_data, *neutral.cell_data) if name not in (_FAMILIES, "cell_tags")
    ]
    fields = dict.fromkeys(meshlane.med._med._parse_med_field_name(name)[0] for name in names)
    neutral.field_data["med:nom"] = [getattr(neutral, "components", {}).get(name) for name in fields]
    _list_steps(neutral)
    meshlane.write(path, neutral, "med")
