"""Halve edges that the caller has chosen, whatever that does to the shapes."""

from typing import NamedTuple

from planish.adaptation.cavity.elements import NEW_VERTEX, Candidates, Context
from planish.adaptation.cavity.selection import make_key
from planish.adaptation.operators.split import survey_images, survey_ring, worst_child
from planish.adaptation.tuning import VALID
from planish.compute import Table, kernel
from planish.compute.primitives import add, scale, widen
from planish.domain.working import Tables
from planish.topology.elements import ABSENT
from planish.topology.stars import first_at_edge


class HalveRule(NamedTuple):
    others: Table  # for each vertex that is asked, the other end of its edge


@kernel
def propose_halve(i: int, mesh: Tables, context: Context, candidates: Candidates, rule: HalveRule) -> None:
    vertex = widen(candidates.vertices[i])
    other, candidates.keys[i] = widen(rule.others[vertex]), 0
    if first_at_edge(mesh.stars, vertex, other, 2, len(mesh.stars.elements[0])) == ABSENT:
        return
    point = scale(add(mesh.points[vertex], mesh.points[other]), 0.5)
    before, after, _ = survey_images(mesh.periodic, mesh, context, vertex, other, point)
    before = min(before, survey_ring(mesh, context, vertex, other)[0])
    if before > 0.0 and min(after, worst_child(mesh, vertex, other, point)) > VALID:
        candidates.points[i], candidates.targets[i] = point, (other, NEW_VERTEX)
        candidates.keys[i] = make_key(1.0, vertex)
