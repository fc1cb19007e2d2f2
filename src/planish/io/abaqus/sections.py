"""The materials that a deck's sections give its cells."""

import numpy as np

from planish.io.abaqus.cards import Deck
from planish.io.ids import deck_layout
from planish.io.scan import parse
from planish.mesh.blocks import SIMPLICES, Block
from planish.mesh.members import Members
from planish.mesh.mesh import Mesh


def _moduli(deck: Deck) -> dict[str, float]:
    """The first constant of each elastic material. That is its Young's modulus, or a stiffness like it."""
    moduli, name = {}, ""
    for card in deck.cards:
        if card.keyword == "MATERIAL":
            name = card.options.get("NAME", "").upper()
        elif card.keyword in ("ELASTIC", "DEFORMATIONPLASTICITY"):
            first = deck.scanner.data[card.start : card.end].split(maxsplit=1)[:1]
            if (values := parse(b"".join(first), np.float64)) is not None and len(values) and values[0] > 0:
                moduli[name] = float(values[0])
    return moduli


def cell_materials(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """A number for the section of each cell of a host mesh, and its modulus: 1, unless all are known."""
    layout, count, top = deck_layout(mesh), len(mesh.cells), mesh.cells.shape[1] - 1
    if layout is None or not layout.sections:
        return np.zeros(count, np.int32) if mesh.tags is None else mesh.tags, np.ones(count)
    sections = dict(layout.sections)
    kinds = {section: number for number, section in enumerate(dict.fromkeys(sections.values()))}
    materials = np.full(count, len(kinds))
    members = Members([Block(SIMPLICES[top][0], mesh.cells, mesh.tags, mesh.cell_data)])
    for group in mesh.groups:
        for _, rows in members.of(group) if layout.key_of(group) in sections else ():
            materials[rows] = kinds[sections[layout.key_of(group)]]
    known = _moduli(layout.deck)
    moduli = np.array([*(known.get(kind.material, np.nan) for kind in kinds), np.nan])[materials]
    return materials, moduli if np.isfinite(moduli).all() else np.ones(count)
