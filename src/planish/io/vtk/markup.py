"""XML, for VTU and XDMF."""

import re
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from planish.errors import PlanishError
from planish.io.scan import Scanner, narrowed, shown

_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\n": "&#10;", "\t": "&#9;"})
_LONG_TEXT = 1 << 18
_NOT_XML = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def parse(data: bytes, root_tag: str, format_name: str) -> Element:
    if f"<{root_tag}".encode() not in data:
        raise PlanishError(f"not a {format_name} file: it has no <{root_tag}>, and starts with {shown(data)}")
    try:
        markup, texts = _without_long_texts(data)
        root = ElementTree.fromstring(markup.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise PlanishError(f"the XML is damaged or cut short ({error})") from None
    if root.tag != root_tag:
        raise PlanishError(f"not a {format_name} file: its root is <{root.tag}>, not <{root_tag}>")
    for element in root.iter() if texts else ():
        element.text, element.tail = (texts.get(text or "", text) for text in (element.text, element.tail))
    return root


def _without_long_texts(data: bytes) -> tuple[bytes, dict[str, str]]:
    """The XML parser takes a second for a million lines of numbers, so those go round it."""
    pieces, texts, done, position = [], {}, 0, 0
    while (end := data.find(b"<", position)) >= 0:
        start = data.find(b">", position, end) + 1
        is_long = start and end - start > _LONG_TEXT
        if is_long and data.find(b"&", start, end) < 0 and b"!" not in data[position:start]:
            texts[mark := f"long text at {start}"] = str(memoryview(data)[start:end], "utf-8")
            pieces += [data[done:start], mark.encode()]
            done = end
        position = end + 1
    return b"".join([*pieces, data[done:]]), texts


def child(parent: Element, tag: str) -> Element:
    found = parent.find(tag)
    if found is None:
        raise PlanishError(f"<{parent.tag}> has no <{tag}>")
    return found


def count(element: Element, name: str, default: str = "") -> int:
    text = element.get(name, "").strip() or default
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise PlanishError(f"{name} of <{element.tag}> must be a count, not {text!r}")
    return int(text)


def text_of(element: Element) -> bytes:
    """The element's own text; VTK puts further elements in the middle of it."""
    return "".join([element.text or "", *(inner.tail or "" for inner in element)]).encode()


def numbers(element: Element, dtype: Any, what: str) -> np.ndarray:
    text = text_of(element)
    try:
        values = Scanner(text).numbers(0, len(text), np.float64 if np.dtype(dtype).kind == "f" else np.int64)
    except PlanishError as error:
        raise PlanishError(f"{what}, {error}") from None
    return narrowed(values, dtype, what)


def escaped(text: str) -> str:
    return _NOT_XML.sub("_", text).translate(_ESCAPES)


def start(tag: str, attributes: dict[str, Any], close: bool = False) -> bytes:
    pairs = "".join(f' {name}="{escaped(str(value))}"' for name, value in attributes.items())
    return f"<{tag}{pairs}{'/' * close}>\n".encode()
