"""The tags that a cut gives if none are asked for. A later cut knows them by their numbers alone."""

import dataclasses
from itertools import count

import numpy as np

from planish.compute import Device
from planish.compute.distinct import distinct
from planish.cutting.tagging.earlier import at_cells
from planish.cutting.tagging.tags import TAG_RANGE, USUAL_PAIR, TagPlan
from planish.domain.materials import find_materials
from planish.errors import PlanishError
from planish.mesh.blocks import SETS
from planish.mesh.exchange import on_host
from planish.mesh.level_sets import USUAL_INTERFACE
from planish.mesh.mesh import Mesh

OFFSETS = 10 ** np.arange(2, 10)  # from a material's tag to its inside's, which then ends in the same digits
PAIRS_SHOWN = 6


def default_interface(mesh: Mesh) -> int:
    """A deck's tags only count its sets, so its user cannot know which are free."""
    taken = {group.tag for group in mesh.groups if SETS in mesh.labels}
    return next(tag for tag in count(USUAL_INTERFACE) if tag not in taken)


def check_unused(mesh: Mesh, tag: int) -> None:
    """A group may hold facets by a label, while none has its tag."""
    rank = mesh.cells.shape[1] - 2
    grouped = any(group.values and (group.dimension, group.tag) == (rank, tag) for group in mesh.groups)
    if grouped or (mesh.facet_tags is not None and tag in on_host(mesh.facet_tags)):
        raise PlanishError(
            f"facets of the mesh have the tag {tag}, which is the interface's by default; choose another "
            f"with interface_tag= or --interface-tag, or give {tag} there to share it"
        )


def _own_pairs(mesh: Mesh, tags: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The outside keeps each tag. `gaps` are those between the tags on either side of an old interface."""
    if len(earlier := np.intersect1d(gaps, OFFSETS)):
        offset = int(earlier[0])
        tags = tags - offset * (tags // offset % 10 == 1)
    else:
        highest = max([tags[-1], *(group.tag for group in mesh.groups)])
        offset = int(OFFSETS.take(np.searchsorted(OFFSETS, highest, "right"), mode="clip"))
    if tags.min() < 0 or tags.max() > TAG_RANGE.max - offset or np.isin(tags + offset, tags).any():
        raise PlanishError(
            f"the materials have tags from {tags.min()} to {tags.max()}, which leave no room for those of "
            "their insides; give each a pair, with tags={TAG: (IN, OUT)} or --tags TAG=IN,OUT"
        )
    return np.column_stack([tags + offset, tags])


def _sets_have_usual_tags(mesh: Mesh) -> bool:
    """A deck's cards know their sets by tag, so no side may take one."""
    taken = {group.tag for group in mesh.groups if group.dimension == mesh.cells.shape[1] - 1}
    return SETS in mesh.labels and not taken.isdisjoint(USUAL_PAIR)


def default_plan(device: Device, mesh: Mesh, beside: np.ndarray, both: bool) -> tuple[TagPlan, list[str]]:
    """MMG's pair for one material, and else a pair for each, with a note that tells them.

    `beside` has the two cells of each facet with the interface's tag. One side alone needs no new tag.
    """
    usual = TagPlan.asked(device, mesh, None, USUAL_PAIR)
    if mesh.tags is None or not len(mesh.cells):
        return usual, []
    alone = find_materials(device, dataclasses.replace(mesh, labels=()), None) is None
    if alone and not _sets_have_usual_tags(mesh):
        return usual, []
    own, places = distinct(device, mesh.tags)
    parted = np.sort(own[at_cells(device, places, beside)], axis=1)
    of_usual = np.isin(own, USUAL_PAIR) & (parted == sorted(USUAL_PAIR)).all(axis=1).any()
    if of_usual.all():
        return usual, []
    pairs = _own_pairs(mesh, own, parted[:, 1] - parted[:, 0])
    pairs[of_usual] = USUAL_PAIR
    plan = TagPlan.by_tag(device, pairs, places, keeps_tags=not both)
    shown = [f"{inside} and {outside}" for inside, outside in plan.pairs[1 : PAIRS_SHOWN + 1].tolist()]
    listed = ", ".join(shown + ["and so on"] * (len(plan.pairs) > PAIRS_SHOWN + 1))
    return plan, [f"each material has its own tags for the inside and the outside: {listed}"] * both
