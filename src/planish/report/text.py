"""How figures and names are spelled, in the terminal and on the page."""

from collections.abc import Iterable
from typing import Any

TITLES = {
    "mean_ratio": "mean ratio",
    "scaled_jacobian": "scaled Jacobian",
    "lipnikov": "Lipnikov quality",
    "min_angle": "smallest angle",
    "max_angle": "largest angle",
    "non_orthogonality": "non-orthogonality",
    "skewness": "skewness",
    "aspect_ratio": "aspect ratio",
    "size_jump": "size jump",
    "size": "cell size",
    "edge_length": "edge length",
}
FAULTS = {
    "open_edges": "open edges",
    "non_manifold_edges": "non-manifold edges",
    "crossings": "crossing facets",
}
MATERIALS_SHOWN = 40


def visible(text: Any) -> str:
    """One printable line. Names come from users' files, and may hold control codes or undecodable bytes."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def position(point: Iterable[float]) -> str:
    return f"({', '.join(f'{x:.6g}' for x in point)})"


def material(tag: int | None, name: str) -> str:
    return "all" if tag is None else f"{tag} ({name})" if name else str(tag)
