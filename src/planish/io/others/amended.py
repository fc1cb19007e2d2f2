"""meshlane's readers, each with a look at the file for what it would pass over or misread."""

import glob
import io
import re
import shutil
import tempfile
from pathlib import Path

import meshlane
import numpy as np

from planish.errors import PlanishError
from planish.io.hdf5 import h5py
from planish.io.others.reading import Ending, Found, Text, from_neutral, tidy
from planish.io.scan import decode
from planish.io.source import listed
from planish.io.vtk import markup

_MOST_IDS = 1 << 26  # meshlane makes a list as long as a range of ids


def _named(what: str, names: list[str]) -> list[str]:
    return [f"the {what} {listed(names)}"] if names else []


class _Binary(Ending, io.BufferedReader):
    pass


def fluent(path: Path) -> Found:
    """meshlane's own files list the nodes of each cell, and no faces."""
    with _Binary(io.FileIO(path)) as file:
        return from_neutral(meshlane.ansys.read(file))


_MAPDL_READ = ("ET", "ETBLOCK", "NBLOCK", "EBLOCK", "CMBLOCK", "N", "TYPE", "FINISH")


def _material_components(text: str) -> str:
    """A component for each material, as meshlane drops their numbers."""
    members: dict[int, list[int]] = {}
    for head in re.finditer(r"(?mi)^EBLOCK,[^,\n]*,SOLID.*\n\(\d+i(\d+)\).*\n((?: *\d.*\n)*)", text):
        width, lines = int(head[1]), iter(head[2].splitlines())
        for line in lines:
            fields = [int(line[at : at + width]) for at in range(0, len(line.rstrip()), width)]
            members.setdefault(fields[0], []).append(fields[10])
            if fields[8] > len(fields) - 11:
                next(lines)
    blocks = [
        f"CMBLOCK,MAT_{tag},ELEM,{len(ids)}\n(1i10)\n" + "".join(f"{i:10}\n" for i in ids)
        for tag, ids in members.items()
    ]
    return "".join(blocks) if len(members) > 1 else ""


def mapdl(path: Path, data: bytes) -> Found:
    text = decode(data).replace("\r", "") + "\n"
    for body in re.findall(r"(?mi)^CMBLOCK.*\n.*\n((?: *-?\d.*\n)*)", text):
        if any(int(end) > _MOST_IDS for end in re.findall(r"-(\d+)", body)):
            raise PlanishError(f"a component lists numbers above {_MOST_IDS:,}; compress the numbering")
    commands = [name.upper() for name in re.findall(r"(?m)^ *([A-Za-z]\w*) *(?:,|$)", text)]
    unread = _named("commands", [name for name in commands if name not in _MAPDL_READ])
    components = _material_components(text)
    unread += ["the numbers of the materials, which become the components MAT_1, MAT_2, ..."] * bool(
        components
    )
    return from_neutral(meshlane.ansysInp.read(Text(components + text)), unread)


# PERMAS lists mid-side nodes between the corners. meshlane writes them so, but reads them as they stand.
_PERMAS_ORDERS = {
    "triangle6": [0, 3, 1, 4, 2, 5],
    "quad9": [0, 4, 1, 7, 8, 5, 3, 6, 2],
    "tetra10": [0, 4, 1, 5, 2, 6, 7, 8, 9, 3],
    "wedge15": [0, 6, 1, 7, 2, 8, 9, 10, 11, 3, 12, 4, 13, 5, 14],
}


def permas(path: Path, data: bytes) -> Found:
    text = re.sub(r" ?= ?", "=", tidy(data, "!")).replace("\n& ", " ")
    if system := re.search(r"(?mi)^\$COOR.*\b(CYL|SPH|RSYS).*", text):
        raise PlanishError(
            f"{system[0][:60]!r} is not in the basic coordinate system; export the mesh in that"
        )
    keywords = [name.upper() for name in re.findall(r"(?m)^\$(\w+)", text)]
    if keywords.count("COOR") > 1:
        raise PlanishError("it has several $COOR blocks; put all nodes in one")
    known = ("COOR", "ELEMENT", "ENTER", "STRUCTURE", "END", "EXIT", "FIN")
    unread = _named("blocks", [name for name in keywords if name not in known])
    text = re.sub(
        r"(?mi)^\$[NE]SET\b", "$SKIPPED", text
    )  # meshlane fails at sets, and would drop them anyway
    neutral = meshlane.permas.read(Text(text))
    for block in neutral.cells:
        if block.type in _PERMAS_ORDERS:
            block.data = block.data[:, np.argsort(_PERMAS_ORDERS[block.type])]
    return from_neutral(neutral, unread)


def _as_words(text: str) -> str:
    """meshlane splits a quoted name at its blanks, commas and equals signs."""
    return re.sub(r'"[^"\n]*"', lambda name: re.sub(r"[ ,=]+", "_", name[0]), text)


def tecplot(path: Path, data: bytes) -> Found:
    text = tidy(data, "#")
    if (zones := len(re.findall(r"(?mi)^ZONE\b", text))) > 1:
        raise PlanishError(f"it has {zones} zones; save one zone to a file")
    unread = _named("records", re.findall(r"(?mi)^(TEXT|GEOMETRY|\w*AUXDATA)\b", text))
    unread += ["the settings of time"] * bool(re.search(r"(?i)\bSOLUTIONTIME ?= ?[-+.0]*[1-9]", text))
    text = re.sub(r"(?mi)^\w*AUXDATA\b.*\n", "", text)
    text = re.sub(r"(?i)\b(DT ?= ?\([^)]*\)|(STRANDID|SOLUTIONTIME|C) ?= ?[-+.\w]+),?", "", text)
    text = re.sub(r"(?msi)^VARIABLES\b.*?^ZONE\b", lambda names: _as_words(names[0]), text, count=1)
    text = re.sub(r"(?mi)^ZONE\b.*", lambda line: line[0].upper(), text)
    text = re.sub(r"(?m)^[-+.0-9].*,.*", lambda line: line[0].replace(",", " "), text)
    return from_neutral(meshlane.tecplot.read(Text(tidy(text.encode(errors="surrogateescape"), "#"))), unread)


def avs(path: Path, data: bytes) -> Found:
    return from_neutral(meshlane.avsucd.read(Text(tidy(data, "#"))))


def ugrid(path: Path, data: bytes) -> Found:
    layout = meshlane.ugrid._ugrid.determine_file_type(path)
    if layout["type"] == "ascii":
        layout = layout | {"float_type": "f8"}  # meshlane would round to 32 bits
    with open(path, "rb") as file:
        neutral = meshlane.ugrid._ugrid.read_buffer(file, layout)
        rest = file.read().strip()
    return from_neutral(neutral, ["the optional records after the cells"] * bool(rest))


def dolfin_functions(path: Path) -> list[Path]:
    """The files beside a mesh that meshlane takes for its fields."""
    found = path.parent.glob(f"{glob.escape(path.stem)}_*.xml")
    return sorted(file for file in found if "." not in file.stem.removeprefix(path.stem) and file.is_file())


def dolfin(path: Path, data: bytes) -> Found:
    """meshlane takes every function for one on the cells."""
    mesh = markup.child(markup.parse(data, "dolfin", "DOLFIN"), "mesh")
    for tag in ("vertices", "cells"):
        listing = markup.child(mesh, tag)
        if sorted(markup.count(entry, "index") for entry in listing) != list(range(len(listing))) or len(
            listing
        ) != markup.count(listing, "size"):
            raise PlanishError(f"<{tag}> must list each index below its size once")
    others = [part.tag for part in mesh if part.tag not in ("vertices", "cells") and len(part)]
    unread = _named("sections", others)
    top = re.compile(rb'<mesh_function\s[^>]*dim="%d"' % (3 if mesh.get("celltype") == "tetrahedron" else 2))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "m.xml").write_bytes(re.sub(rb"(?s)</cells>.*</mesh>", b"</cells></mesh>", data))
        for file in dolfin_functions(path):
            if top.search(text := file.read_bytes()):
                shutil.copy(file, Path(folder, "m" + file.name.removeprefix(path.stem)))
            elif b"<mesh_function" in text or b"<mesh_value_collection" in text:
                unread.append(f"the values in {file.name}")
        return from_neutral(meshlane.dolfin.read(str(Path(folder, "m.xml"))), unread)


def flac3d(path: Path, data: bytes) -> Found:
    if b"\0" in data[:8]:
        neutral = meshlane.flac3d.read(path)
    else:
        text = re.sub(r"(?m)^([ZF]GROUP (['\"]).*\2)$", r"\1 SLOT 1", tidy(data, "*"))
        neutral = meshlane.flac3d._flac3d.read_buffer(Text(re.sub(r"(?m)^(?=[A-Z])", "*\n", text)), False)
    firsts = np.cumsum([0, *map(len, neutral.cells)])
    for name, runs in neutral.cell_sets.items():  # meshlane counts through all blocks
        neutral.cell_sets[name] = [run - first for run, first in zip(runs, firsts, strict=False)]
    return from_neutral(neutral)


def moab(path: Path, data: bytes) -> Found:
    with h5py().File(path, "r") as file:
        root = file["tstt"]
        if root["nodes/coordinates"].attrs.get("start_id", 1) != 1:
            raise PlanishError("its vertices are not numbered from 1, which is not supported")
        unread = ["the sets"] * ("sets/list" in root)
        dense = [name for kind in root["elements"].values() for name in kind.get("tags", ())]
        unread += _named(
            "tags", dense + [name for name, tag in root.get("tags", {}).items() if "id_list" in tag]
        )
    return from_neutral(meshlane.h5m.read(path), unread)
