"""One pass: ask vertices for plans, choose among them, apply those, and note whom that concerns."""

import math

import numpy as np

from planish.adaptation.cavity.assess import Agenda
from planish.adaptation.cavity.elements import Ledger, Plans, in_cavity, search_span
from planish.adaptation.cavity.link_condition import drop_twins
from planish.adaptation.cavity.selection import TICKS_PER_PASS, WINNER_SHIFT, choose
from planish.adaptation.operators.collapse import CollapseRule, propose_collapse
from planish.adaptation.operators.insert import InsertRule, confirm_insertions, propose_insert
from planish.adaptation.operators.split import SplitRule, propose_split
from planish.adaptation.operators.swap import SwapRule, propose_swap
from planish.adaptation.state import REMOVED, Register, State
from planish.compute import Table, device_function, exclusive_scan, kernel, select
from planish.compute.primitives import add, contains, scale, set_entry, substitute, widen
from planish.compute.rows import arange
from planish.domain.scoring import NOT_A_CELL
from planish.domain.working import PINNED, Tables
from planish.geometry.checks import reanchor
from planish.geometry.projection import Skin
from planish.numerics.tensors import as_metric
from planish.topology.colouring import UNCOLOURED
from planish.topology.elements import ABSENT, present
from planish.topology.stars import Stars

Rule = SplitRule | InsertRule | CollapseRule | SwapRule

_OPERATIONS = {
    SplitRule: (propose_split, "split"),
    InsertRule: (propose_insert, "split"),
    CollapseRule: (propose_collapse, "collapse"),
    SwapRule: (propose_swap, "swap"),
}
ELEMENT_MASK = (1 << WINNER_SHIFT) - 1


@kernel
def _strike_off(i: int, plans: Plans, asked: Table, checked: Table, element_count: int) -> None:
    if not plans.keys[i]:
        vertex = plans.vertices[i]
        asked[vertex] = 0
        checked[vertex] = max(checked[vertex], element_count)


@device_function
def _average_sizes(metric: Table, fineness: Table, new: int, vertex: int, other: int) -> None:
    if metric is not None:
        metric[new] = as_metric(scale(add(metric[vertex], metric[other]), 0.5)[:-1])
    if fineness is not None:
        fineness[new] = math.sqrt(fineness[vertex] * fineness[other])


@kernel
def _add_vertices(
    i: int,
    plans: Plans,
    offsets: Table,
    first: int,
    mesh: Tables,
    skin: Skin,
    homes: Table,
    register: Register,
    agenda: Agenda,
) -> None:
    """This runs before any element changes. A new vertex is on the least feature that its edge is on."""
    if offsets[i + 1] != offsets[i]:
        new, vertex, other = (
            first + (offsets[i] >> WINNER_SHIFT),
            widen(plans.vertices[i]),
            widen(plans.targets[i][0]),
        )
        freedom = 3
        for place in search_span(mesh.stars, vertex, other):
            element, row = in_cavity(mesh.stars, place, vertex, other)
            if element != ABSENT:
                freedom = min(freedom, present(row) - 1)
        mesh.points[new], mesh.freedom[new], mesh.stars.spans[new], homes[new] = (
            plans.points[i],
            freedom,
            (0, 0),
            homes[vertex],
        )
        _average_sizes(mesh.metric, mesh.fineness, new, vertex, other)
        if skin is not None:
            skin.offsets[new], skin.pending[new] = (
                scale(add(skin.offsets[vertex], skin.offsets[other]), 0.5),
                1,
            )
        register.origins[new], register.checked[new] = ABSENT, 0
        for asked in agenda:
            asked[new] = 0
        plans.targets[i] = other, new


@kernel
def _rebuild(
    i: int,
    plans: Plans,
    offsets: Table,
    first: int,
    stars: Stars,
    ledger: Ledger,
    freedom: Table,
    register: Register,
) -> None:
    if offsets[i + 1] == offsets[i]:
        return
    vertex, (other, apex) = widen(plans.vertices[i]), widen(plans.targets[i])
    child = first + (offsets[i] & ELEMENT_MASK)
    register.colours[apex] = UNCOLOURED  # every new edge ends there
    # Other winners mark elements of this star as removed meanwhile, but none of those has both ends.
    for place in search_span(stars, vertex, other):
        element, row = in_cavity(stars, place, vertex, other)
        if element != ABSENT:
            for end in range(0 if contains(row, apex) else 1 if other == vertex else 2):
                stars.elements[child] = substitute(row, other if end else vertex, apex)
                ledger.origins[child], ledger.locked[child], ledger.claims[child] = (
                    ledger.origins[element],
                    0,
                    0,
                )
                child += 1
            set_entry(stars.elements, element, 0, ABSENT)
            ledger.shapes[element] = NOT_A_CELL
    if other == vertex:
        stars.spans[vertex], freedom[vertex], register.origins[vertex] = (0, 0), PINNED, REMOVED


def run_pass(state: State, rule: Rule) -> int:
    """Split, collapse or swap in many places at once, and return in how many."""
    work, device, checked = state.work, state.device, state.register.checked
    propose, task = _OPERATIONS[type(rule)]
    asked = getattr(state.agenda, task)[: work.vertex_count]
    vertices = select(device, asked)
    if not (count := len(vertices)):
        return 0
    points = device.empty((count if task == "split" else 0, work.points.shape[1]), np.float64)
    plans = Plans(
        vertices,
        device.empty((count, 2), np.int32),
        device.empty(count, np.int64),
        points,
        state.urgent,
        count,
    )
    skin = state.surface.skin if state.surface else None
    further = {"split": (), "collapse": (skin,), "swap": (skin, checked)}[task]
    device.run(propose, count, work.tables, state.ledger, plans, rule, *further)
    if isinstance(rule, InsertRule) and work.metric is not None and state.sizing and state.sizing.varies:
        confirm_insertions(work, state.sizing, state.ledger, plans)
    device.run(_strike_off, count, plans, asked, checked, work.element_count if task == "swap" else 0)
    needs = choose(device, plans, work.stars, state.ledger.claims, state.tick)
    state.tick += TICKS_PER_PASS
    if state.surface and task != "split":
        drop_twins(device, plans, work.tables, needs)
    return apply_plans(state, task, plans, needs)


def apply_plans(state: State, task: str, plans: Plans, needs: Table) -> int:
    """Carry out the plans that `choose` has given `needs`. New vertices are numbered in their order."""
    work, device, count = state.work, state.device, len(needs)
    offsets, total = exclusive_scan(device, needs)
    winners, elements = total >> WINNER_SHIFT, total & ELEMENT_MASK
    if winners:
        state.make_room(winners if task == "split" else 0, elements)
        if task == "split":
            skin = state.surface.skin if state.surface else None
            tables = work.tables, skin, work.homes, state.register, state.agenda
            device.run(_add_vertices, count, plans, offsets, work.vertex_count, *tables)
            work.vertex_count += winners
        first = work.element_count
        device.run(
            _rebuild, count, plans, offsets, first, work.stars, state.ledger, work.freedom, state.register
        )
        work.enter(elements)
        if state.surface:
            device.run(reanchor, elements, first, work.points, work.elements, state.surface.skin)
        if task == "split":
            _settle_in(state, winners)
        state.assess(first)
        state.counts[task] += winners
    return winners


def _settle_in(state: State, count: int) -> None:
    """Bring the newest vertices, which share no element, onto the geometry, and read the metric there."""
    work, device = state.work, state.device
    first = work.vertex_count - count
    if state.surface:
        state.surface.snap(arange(device, count, first), 0.0, state.agenda.smooth)
    if state.sizing and state.sizing.varies:
        state.sizing.refresh(device.full(count, 1, np.uint8), first)
