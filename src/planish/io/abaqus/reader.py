"""An input file as a mesh: sets and surfaces become groups, and what is named by its number is held."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from planish.io.abaqus.cards import MESH_KEYWORDS, Card, Deck, is_shell
from planish.io.abaqus.grouping import ROW, Grouping, places_in
from planish.io.abaqus.layout import NAMED_NODES, Kept, Layout, Named
from planish.io.abaqus.model import SCOPE, Model
from planish.io.abaqus.node_sets import with_ends
from planish.io.abaqus.references import References
from planish.io.abaqus.sides import SIDES
from planish.io.scan import Numbering
from planish.io.source import Source, checksum, listed, warn, warn_if_unended
from planish.mesh.blocks import KINDS, NODE_SETS, SIMPLICES, dimension_of, joined, merge_kinds
from planish.mesh.mesh import Block, Group, Mesh, from_blocks
from planish.mesh.tagging import Memberships

_NONE = np.empty(0, np.int32)


def read(path: Path, data: bytes) -> Mesh:
    deck = Deck(path, data)
    model = Model(deck)
    runs = [run for run in model.elements if run.kind and len(run.ids)]
    bounds = np.cumsum([0, *(len(run.ids) for run in runs)])
    ids = joined([_NONE, *(run.ids for run in runs)])
    elements = Numbering(ids, "element", SCOPE)
    vertices = [model.nodes.rows(run.nodes, f"a {run.type} element") for run in runs]
    blocks = merge_kinds(
        Block(str(run.kind), rows, None, {ROW: np.arange(*span)})
        for run, rows, span in zip(runs, vertices, pairwise(bounds), strict=True)
    )
    top = max([2, *map(dimension_of, blocks.values())])
    cells = [block for block in blocks.values() if dimension_of(block) == top]
    if not any(block.kind in SIDES for block in cells):
        return from_blocks(model.points, blocks.values())  # which says what is there instead
    origins = {origin: n for n, origin in enumerate(dict.fromkeys((run.type, run.scope) for run in runs))}
    labels = Memberships(
        np.repeat([origins[run.type, run.scope] for run in runs], np.diff(bounds)), len(origins) + 1
    )
    shells = top == 2 and any(is_shell(run.type) for run in runs if KINDS[str(run.kind)].dimension == top)
    references = References(model, [block for block in cells if block.kind in SIDES], shells)
    stated = dict(blocks)  # without the facets that sets and surfaces add
    grouping = Grouping(model, references, blocks, top, elements, labels)

    staying = [*((card, elements.known_rows(own)) for card, own in references.elements), *grouping.staying]
    naming = _users(path, model, references, list(_vertices_of(staying, stated)))
    grouping.plan_node_sets(naming >= 0)
    users = naming.copy()  # a coupled surface holds its nodes, but lists only its sides
    for card, own in grouping.coupled:
        users[own] = card.line
    needed = with_ends(np.flatnonzero(users >= 0), cells)
    loose = joined([_NONE, *grouping.loose, _unused(model, stated)])
    named = np.union1d(needed, with_ends(np.unique(loose), cells)).astype(np.int32)
    places = np.zeros(len(model.points), np.int32)
    places[named] = np.arange(1, len(named) + 1)

    tagged, groups = grouping.labelled()
    types, scopes = zip(*([*origins, ("", 0)][origin] for origin in labels.origins), strict=True)
    source = _source(model, references, users, cells)
    corners = [block.vertices[:, : top + 1].ravel() for block in cells if block.kind in SIMPLICES[top]]
    springs = [run.ids for run in model.elements if not run.kind]
    source.layout = Layout(
        original=data,
        deck=deck,
        node_cards=[card for card, _ in model.node_cards],
        points=model.points.copy(),
        node_ids=model.node_ids,
        element_ids={kind: ids[block.data[ROW]] for kind, block in stated.items()},
        cell_checksum=checksum(joined(corners or [_NONE])),
        types=list(types),
        scopes=np.array(scopes),
        owners=model.owners,
        placed=model.placed,
        named=Named(model.node_ids[named], model.points[named], naming[named]),
        kept=list(_kept(joined([_NONE, *(rows for _, rows in staying)]), stated, ids, places)),
        reserved_nodes=_lacking(model.nodes, [own for _, own in references.nodes]),
        reserved_elements=_lacking(elements, [*(own for _, own in references.elements), *springs]),
        plan=grouping.plan,
        keys={(name, tag) for name, _, tag, *_ in groups},
        sections=grouping.sections,
        listed_nodes=joined([_NONE, *references.listed_nodes]),
        fields={name: checksum(values, np.float64) for name, values in grouping.fields.items()},
    )
    point_data = grouping.fields | (
        {NODE_SETS: grouping.node_labels.values} if grouping.node_labels.added else {}
    )
    pinned = np.unique(joined([needed, *grouping.ends])).astype(np.int32)
    mesh = from_blocks(
        model.points,
        tagged,
        point_data=point_data | ({NAMED_NODES: places} if len(named) else {}),
        groups=sorted(map(Group._make, groups), key=lambda group: group.tag),
        pinned=pinned if len(pinned) else None,
        required=named if len(named) else None,
        source=source,
    )
    warn_if_unended(path, data)
    return mesh


def _vertices_of(
    staying: list[tuple[Card, np.ndarray]], blocks: dict[str, Block]
) -> Iterator[tuple[Card, np.ndarray]]:
    for card, rows in staying:
        for block in blocks.values() if len(rows) else ():
            places = places_in(block, rows)
            yield card, block.vertices[places[places >= 0]].ravel()


def _users(
    path: Path, model: Model, references: References, more: list[tuple[Card, np.ndarray]]
) -> np.ndarray:
    """For each vertex, the position of a card that needs it where it is, or -1."""
    users = np.full(len(model.points), -1)
    held = [(card, model.nodes.known_rows(ids)) for card, ids in references.nodes if len(ids)]
    for card, vertices in sorted([*held, *more], key=lambda pair: len(pair[1])):
        users[vertices] = card.line
    if references.everywhere:
        keywords = listed(f"*{card.keyword}" for card in references.everywhere)
        cause = f"{keywords} takes values by number from the results of another job"
        warn(path, f"{cause}, so no node can move; run that job on the new mesh instead")
        users[:] = references.everywhere[0].line
    return users


def _unused(model: Model, blocks: dict[str, Block]) -> np.ndarray:
    """Nodes of no element, if only their ids can tell which part they are in."""
    if len({scope for _, scope in model.node_cards}) == 1:
        return _NONE
    unused = np.ones(len(model.points), bool)
    for block in blocks.values():
        unused[block.vertices] = False
    return np.flatnonzero(unused)


def _kept(rows: np.ndarray, blocks: dict[str, Block], ids: np.ndarray, places: np.ndarray) -> Iterator[Kept]:
    for kind, block in blocks.items() if len(rows) else ():
        if (chosen := np.isin(block.data[ROW], rows)).any():
            yield Kept(kind, ids[block.data[ROW][chosen]], places[block.vertices[chosen]] - 1)


def _lacking(known: Numbering, named: list[np.ndarray]) -> np.ndarray:
    ids = joined([_NONE, *named])
    return ids[~known.has(ids)].astype(np.int64)


def _obstacle(model: Model, references: References, users: np.ndarray, cells: list[Block]) -> str | None:
    """Why the deck cannot be written for other cells."""
    deck = model.deck
    if references.unknown:
        card = min(references.unknown, key=lambda card: card.line)
        return f"{deck.cited(card)} cannot be carried to a new mesh"
    if references.everywhere:
        return f"{deck.cited(references.everywhere[-1])} takes values by number from another job"
    if model.unread:
        card, cause = model.unread[0]
        return f"{deck.cited(card)} has {cause}, which new nodes and elements would lack"
    if users.max() >= 0 and all(users[block.vertices].min() >= 0 for block in cells):
        positions, counts = np.unique(users[users >= 0], return_counts=True)
        card = next(card for card in deck.cards if card.line == positions[counts.argmax()])
        return f"every node is named or loaded on its own, most of all by {deck.cited(card)}"
    return None


def _source(model: Model, references: References, users: np.ndarray, cells: list[Block]) -> Source:
    source = Source("Abaqus", fixed_topology=_obstacle(model, references, users, cells))
    rest = [
        f"*{card.keyword}" for card in model.deck.cards if card.keyword not in (*MESH_KEYWORDS, "HEADING")
    ]
    rest += [f"*ELEMENT, TYPE={run.type}" for run in model.elements if run.kind is None]
    rest += [f"*{card.keyword} with {cause}" for card, cause in model.unread]
    if rest:
        source.extras.append(f"the keywords {listed(rest)}")
    if model.placed:
        source.fixed_format = (
            "the deck moves or repeats its parts with *INSTANCE, which only Abaqus files can say"
        )
    return source
