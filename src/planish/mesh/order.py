"""Add or drop the mid-side nodes of a host mesh. `Mesh.with_order` is the way in."""

import dataclasses
from itertools import combinations
from typing import Any

import numpy as np

from planish.errors import PlanishError
from planish.mesh.blocks import KINDS, NODE_SETS, PARTS, Block, first_order, keys_of_edges, vertex_numbers
from planish.mesh.periodicity import ABSENT, find_motions


def _between(values: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A field with rows for the middles of edges. A mark that only one end has, if 0 is none, stays there."""
    first, second = values[ends[0]], values[ends[1]]
    if values.dtype.kind in "fc":
        return np.concatenate([values, first / 2 + second / 2])
    if values.dtype.kind in "biu":
        first = np.where(second == 0, second, first)
    return np.concatenate([values, first])


def _with_node_pairs(mesh: Any, keys: np.ndarray) -> np.ndarray:
    """The periodic pairs, and those of the nodes on the edges of the facets that they carry."""
    count = len(mesh.points)
    pairs, paired = vertex_numbers(mesh.periodic, count, "periodic pair"), np.zeros(count, bool)
    paired[pairs] = True
    cells, corners = mesh.cells[paired[mesh.cells].any(axis=1)], mesh.cells.shape[1]
    sides = np.sort(cells[:, list(combinations(range(corners), corners - 1))]).reshape(-1, corners - 1)
    sides, uses = np.unique(sides[paired[sides].any(axis=1)], axis=0, return_counts=True)
    facets, found = sides[uses == 1], [pairs]
    is_surface = (mesh.points[:, corners - 1 :] != mesh.points[0, corners - 1 :]).any()
    for motion in () if is_surface else find_motions(mesh.points[:, : corners - 1], facets, pairs):
        carried = facets[(motion.images[facets] != ABSENT).all(axis=1)]
        wanted = np.column_stack([keys_of_edges(rows).ravel() for rows in (motion.images[carried], carried)])
        edges = np.searchsorted(keys, wanted) % len(keys)
        edges = edges[(keys[edges] == wanted).all(axis=1) & (edges[:, 0] != edges[:, 1])]
        found.append(count + np.unique(edges, axis=0))
    return np.concatenate(found).astype(np.int32)


def _with_node_sets(mesh: Any, ends: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """A new node joins the node sets that hold both ends of its edge. This amends its entry in `labels`."""
    count, held = len(mesh.points), np.zeros(len(mesh.points), bool)
    held[vertex_numbers(mesh.required, count, "required entry")] = True
    edges = np.flatnonzero(held[ends].all(axis=0))
    pairs, which = np.unique(np.sort(labels[ends[:, edges].T]), axis=0, return_inverse=True)
    values = np.where(pairs[:, 0] == pairs[:, 1], pairs[:, 0], labels.max() + 1 + np.arange(len(pairs)))
    labels[count + edges], groups, joining = values[which], [], np.zeros(len(pairs), bool)
    for group in mesh.groups:
        if group.label == NODE_SETS:
            joining |= (within := np.isin(pairs, group.values).all(axis=1))
            group = group._replace(values=tuple(sorted({*group.values, *values[within].tolist()})))
        groups.append(group)
    return {"groups": groups, "required": np.concatenate([mesh.required, count + edges[joining[which]]])}


def _raised(mesh: Any) -> Any:
    if mesh.blocks:
        kinds = ", ".join(block.kind for block in mesh.blocks)
        raise PlanishError(
            "only simplices can get mid-side nodes; "
            f"first cut the {kinds} with to_simplices or --to-simplices"
        )
    count, parts = len(mesh.points), [part for part in PARTS if getattr(mesh, part[0]) is not None]
    own = [keys_of_edges(vertex_numbers(getattr(mesh, name), count, name[:-1])) for name, *_ in parts]
    keys, numbers = np.unique(np.concatenate([each.ravel() for each in own]), return_inverse=True)
    if count + len(keys) >= 2**31:
        raise PlanishError(f"{count + len(keys):,} nodes are too many; the limit is 2,147,483,647")
    ends, nodes = np.array(np.divmod(keys, 1 << 32)), (count + numbers).astype(np.int32)
    tables = np.split(nodes, np.cumsum([each.size for each in own])[:-1])
    changed: dict[str, Any] = {
        part[-1]: table.reshape(each.shape) for part, table, each in zip(parts, tables, own, strict=True)
    }
    if mesh.periodic is not None and len(mesh.periodic):
        changed["periodic"] = _with_node_pairs(mesh, keys)
    fields = {name: _between(values, ends) for name, values in mesh.point_data.items()}
    if NODE_SETS in fields and mesh.required is not None:
        changed |= _with_node_sets(mesh, ends, fields[NODE_SETS])
    points = _between(mesh.points.astype(np.float64), ends)
    return dataclasses.replace(mesh, points=points, point_data=fields, summary=None, **changed)


def corner_block(block: Block) -> Block:
    kind = first_order(block.kind)
    return block._replace(kind=kind, vertices=block.vertices[:, : KINDS[kind].size])


def _lowered(mesh: Any) -> Any:
    count, blocks = len(mesh.points), [corner_block(block) for block in mesh.blocks]
    kept = np.ones(count, bool)
    for rows in [*(getattr(mesh, part[-1]) for part in PARTS), *(block.vertices for block in mesh.blocks)]:
        if rows is not None:
            kept[vertex_numbers(rows, count, "element")] = False
    named = {name: getattr(mesh, name) for name in ("cells", "facets", "edges")}
    named = {name: rows for name, rows in named.items() if rows is not None}
    for rows in [*named.values(), *(block.vertices for block in blocks)]:
        kept[vertex_numbers(rows, count, "element")] = True
    if mesh.corners is not None and len(lost := mesh.corners[~kept[mesh.corners]]):
        raise PlanishError(f"the tagged point {lost[0]} is a mid-side node; move it to a corner or remove it")
    new = np.where(kept, np.cumsum(kept) - 1, ABSENT).astype(np.int32)
    changed: dict[str, Any] = {name: new[rows] for name, rows in named.items()}
    for name in ("corners", "pinned", "required", "periodic"):
        if (rows := getattr(mesh, name)) is not None:
            left = kept[rows] if rows.ndim == 1 else kept[rows].all(axis=1)
            changed[name] = new[rows[left]]
    result = dataclasses.replace(
        mesh,
        points=mesh.points[kept],
        point_data={name: values[kept] for name, values in mesh.point_data.items()},
        blocks=tuple(block._replace(vertices=new[block.vertices]) for block in blocks),
        model=mesh.model and mesh.model.renumbered(new),
        summary=None,
        **dict.fromkeys(part[-1] for part in PARTS),
        **changed,
    )
    if (evidence := getattr(mesh.source, "evidence", None)) is not None:
        result.source = dataclasses.replace(mesh.source, evidence=evidence.renumbered(mesh, result, new))
    return result


def with_order(mesh: Any, order: int) -> Any:
    if isinstance(order, bool) or order not in (1, 2):
        raise PlanishError(f"order must be 1 or 2, not {order!r}")
    linear = mesh.mid_nodes is None and all(first_order(block.kind) == block.kind for block in mesh.blocks)
    if linear if order == 1 else mesh.mid_nodes is not None:
        return mesh
    if reason := getattr(mesh.source, "fixed_topology", None):
        raise PlanishError(f"the order cannot be changed, as {reason}")
    return _lowered(mesh) if order == 1 else _raised(mesh)
