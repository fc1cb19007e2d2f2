"""Drop what has been removed, and number the rest along a space-filling curve, for the caches' sake."""

import numpy as np

from planish.adaptation.assess import Agenda
from planish.adaptation.cavity import Ledger
from planish.adaptation.state import GROWTH, REMOVED, Register, State
from planish.compute import Table, exclusive_scan, kernel, select, shared
from planish.compute.primitives import Row, widen
from planish.compute.rows import arange, gather, scatter
from planish.memory import Array
from planish.mesh.elements import element_of, others
from planish.mesh.ordering import along_curve
from planish.mesh.stars import StarPool, Stars, star

UNTIDY = 2.0  # the growth of the element table at which it is worth tidying
SPARE = 1.15  # the pass that reaches that growth should still fit
POOL_SLACK = 2.0


@kernel
def _mark_live(vertex: int, origins: Table, live: Table) -> None:
    live[vertex] = origins[vertex] != REMOVED


@shared
def renumbered(row: Row, old_to_new: Table) -> Row:
    a, b, c = old_to_new[row[0]], old_to_new[row[1]], old_to_new[row[2]] if row[2] >= 0 else row[2]
    if len(row) == 3:
        return a, b, c
    return a, b, c, old_to_new[row[3]] if row[3] >= 0 else row[3]


@shared
def _leads(rest: Row, old_to_new: Table, number: int) -> bool:
    """Whether the vertex with this new number is the lowest of an element whose others are `rest`."""
    lowest = True
    for other in rest:
        lowest &= other < 0 or old_to_new[other] > number
    return lowest


@kernel
def _count_led(new: int, new_to_old: Table, old_to_new: Table, stars: Stars, counts: Table) -> None:
    count = 0
    for place in star(stars, widen(new_to_old[new])):
        count += _leads(others(stars.elements, widen(stars.members[place])), old_to_new, new)
    counts[new] = count


@kernel
def _copy_led(
    new: int,
    new_to_old: Table,
    old_to_new: Table,
    stars: Stars,
    offsets: Table,
    old: Ledger,
    elements: Table,
    ledger: Ledger,
) -> None:
    target = offsets[new]
    for place in star(stars, widen(new_to_old[new])):
        member = widen(stars.members[place])
        if _leads(others(stars.elements, member), old_to_new, new):
            source = element_of(member)
            elements[target] = renumbered(stars.elements[source], old_to_new)
            ledger.shapes[target], ledger.origins[target] = old.shapes[source], old.origins[source]
            ledger.locked[target], ledger.claims[target] = old.locked[source], 0
            target += 1


@kernel
def _reset_checked(vertex: int, checked: Table, asked: Table, element_count: int) -> None:
    checked[vertex] = 0 if asked[vertex] else element_count


def live_vertices(state: State) -> Array:
    live = state.device.empty(state.work.vertex_count, np.uint8)
    state.device.run(_mark_live, len(live), state.register.origins, live)
    return select(state.device, live)


def is_untidy(state: State) -> bool:
    work = state.work
    return (
        work.element_count > UNTIDY * state.tidy_elements or work.vertex_count > UNTIDY * state.live_vertices
    )


def tidy(state: State) -> None:
    work, device = state.work, state.device
    live = live_vertices(state)
    new_to_old, count = (
        gather(device, live, along_curve(device, gather(device, work.points, live), state.loaded.box)),
        len(live),
    )
    old_to_new, counts = device.empty(work.vertex_count, np.int32), device.empty(count, np.int64)
    scatter(device, arange(device, count), new_to_old, old_to_new)
    device.run(_count_led, count, new_to_old, old_to_new, work.stars, counts)
    offsets, total = exclusive_scan(device, counts)
    elements = device.empty((int(SPARE * UNTIDY * total), work.dimension + 1), np.int32)
    ledger = Ledger(*(device.empty(len(elements), table.dtype) for table in state.ledger))
    device.run(_copy_led, count, new_to_old, old_to_new, work.stars, offsets, state.ledger, elements, ledger)
    room = int(GROWTH * count)
    work.elements, state.ledger, work.pool = elements, ledger, StarPool(device, room, POOL_SLACK)
    work.map_vertex_tables(lambda table: gather(device, table, new_to_old, room))
    state.register = Register(*(gather(device, table, new_to_old, room) for table in state.register))
    state.agenda = Agenda(*(gather(device, table, new_to_old, room) for table in state.agenda))
    work.vertex_count, work.element_count, state.tidy_elements, state.tick = count, 0, total, 1
    work.enter(total)
    device.run(_reset_checked, count, state.register.checked, state.agenda.swap, total)
