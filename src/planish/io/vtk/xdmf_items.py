"""XDMF's data items: numbers in the XML itself, in an HDF5 file or in a raw binary file."""

import io
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from planish.errors import PlanishError
from planish.io import render
from planish.io.vtk import markup

_LETTERS = {"float": "f", "int": "i", "uint": "u", "char": "i", "uchar": "u"}
_TYPE_NAMES = {"f": "Float", "i": "Int", "u": "UInt"}
SUFFIXES = {"HDF": ".h5", "Binary": ".bin"}


def h5py() -> Any:
    try:
        import h5py
    except ImportError:
        raise PlanishError("XDMF with its data in HDF5 needs h5py: pip install h5py") from None
    return h5py


def setting(element: Element, *names: str, default: str = "") -> str:
    """An attribute that goes by several names, in lower case."""
    return next((element.attrib[name] for name in names if name in element.attrib), default).strip().lower()


def storage_of(item: Element) -> str:
    return {"hdf": "HDF", "binary": "Binary"}.get(setting(item, "Format"), "XML")


def resolved(element: Element, root: Element) -> Element:
    """The element that a reference points at."""
    if "Reference" not in element.attrib:
        return element
    path = element.attrib["Reference"]
    path = ((element.text or "") if path == "XML" else path).strip()
    try:
        target = root.find("./" + path.removeprefix("/Xdmf/"))
    except (SyntaxError, KeyError, TypeError):
        target = None
    if target is None or "Reference" in target.attrib:
        raise PlanishError(f"the reference {path[:80]!r} leads to no data")
    return target


def read_item(item: Element, folder: Path, what: str) -> np.ndarray:
    sizes = item.get("Dimensions", "").split()
    if not 0 < len(sizes) <= 4 or not all(re.fullmatch(r"[0-9]{1,12}", size) for size in sizes):
        raise PlanishError(f"{what} has no valid Dimensions")
    if setting(item, "ItemType", default="uniform") != "uniform":
        raise PlanishError(f"{what} is a {item.get('ItemType')} item; only plain arrays are supported")
    shape, number = tuple(map(int, sizes)), setting(item, "DataType", "NumberType", default="float")
    precision = "1" if number.endswith("char") else setting(item, "Precision", default="4")
    if number not in _LETTERS or precision not in (("4", "8") if number == "float" else ("1", "2", "4", "8")):
        raise PlanishError(f"{what} has the unknown type {number} of precision {precision}")
    dtype, text = np.dtype(_LETTERS[number] + precision), (item.text or "").strip()
    if storage_of(item) == "XML":
        # Many writers leave out the precision, and the type too, whatever digits they print.
        values = markup.numbers(item, dtype if "Precision" in item.attrib else f"{dtype.kind}8", what)
    elif storage_of(item) == "HDF":
        values = _read_dataset(folder, text, math.prod(shape), what)
    else:
        if not (folder / text).is_file():
            raise PlanishError(f"{what} is stored in {text!r}, which is missing")
        dtype = np.dtype({"big": ">", "little": "<"}.get(setting(item, "Endian"), "=") + dtype.str[1:])
        start = markup.count(item, "Seek", "0")
        room = max((folder / text).stat().st_size - start, 0) // dtype.itemsize
        values = np.fromfile(folder / text, dtype, min(math.prod(shape), room), offset=start)
    if values.size != math.prod(shape) or not values.size:
        raise PlanishError(f"{what} declares {' x '.join(sizes)} values, but holds {values.size}")
    return values.reshape(shape)


def _read_dataset(folder: Path, text: str, size: int, what: str) -> np.ndarray:
    name, _, inner = text.rpartition(":")
    if not (folder / name).is_file():
        raise PlanishError(f"{what} is stored in {name!r}, which is missing")
    try:
        with h5py().File(folder / name, "r") as file:
            dataset = file[inner]
            if dataset.size != size or dataset.dtype.kind not in "iuf":
                raise PlanishError(
                    f"{what} declares {size} numbers, but {text} holds {dataset.size} {dataset.dtype}"
                )
            return np.asarray(dataset)
    except (OSError, KeyError, AttributeError) as error:
        raise PlanishError(f"{what} cannot be read from {text}: {error}") from None


class ItemWriter:
    """Writes items, and collects what goes into the file beside the XML."""

    def __init__(self, storage: str, path: Path) -> None:
        self.storage = storage
        self.heavy = path.with_suffix(SUFFIXES.get(storage, path.suffix))
        self.arrays: list[np.ndarray] = []

    def item(self, rows: np.ndarray) -> Iterator[bytes]:
        head = {"DataType": _TYPE_NAMES[rows.dtype.kind], "Precision": rows.itemsize, "Format": self.storage}
        head["Dimensions"] = " ".join(map(str, rows.shape))
        if self.storage == "Binary":
            head |= {"Endian": "Little", "Seek": sum(array.nbytes for array in self.arrays)}
        yield markup.start("DataItem", head).rstrip()
        if self.storage == "XML":
            yield b"\n"
            yield from render.table(rows)
        else:
            dataset = f":/data{len(self.arrays)}" if self.storage == "HDF" else ""
            yield markup.escaped(self.heavy.name + dataset).encode()
            self.arrays.append(np.ascontiguousarray(rows, rows.dtype.newbyteorder("<")))
        yield b"</DataItem>\n"

    def heavy_data(self) -> Iterator[Any]:
        """To be consumed after all the items."""
        if self.storage == "Binary":
            yield from self.arrays
            return
        image = io.BytesIO()
        with h5py().File(image, "w") as file:
            for index, rows in enumerate(self.arrays):
                file[f"data{index}"] = rows
        yield image.getbuffer()
