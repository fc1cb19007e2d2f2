"""Groups on their way into another format, which may have only a name for each tag."""

from collections.abc import Iterator

import numpy as np

from planish.io.source import Job
from planish.mesh.blocks import Block, column, joined, merge_kinds
from planish.mesh.members import Members, by_name, held_vertices
from planish.mesh.mesh import Group

_NONE = np.empty(0, np.int32)


class _Tags:
    """Those of a job's elements, and of its groups' members."""

    def __init__(self, job: Job) -> None:
        self.members, self._tags = Members(job.blocks), column(job.blocks, None)
        self.counts: dict[tuple[int, int], int] = {}
        for dimension in range(job.top + 1):
            tags, counts = np.unique(
                joined([_NONE, *column(job.blocks_of(dimension), None)]), return_counts=True
            )
            self.counts |= {
                (dimension, tag): n for tag, n in zip(tags.tolist(), counts.tolist(), strict=True)
            }

    def covered_by(self, group: Group) -> list[int]:
        """The tags whose elements make up a group, or none if it has only a part of some."""
        own = joined([_NONE, *(self._tags[block][rows] for block, rows in self.members.of(group))])
        tags = np.unique(own).tolist()
        return tags if sum(self.counts[group.dimension, tag] for tag in tags) == len(own) else []

    def are_alike(self, a: Group, b: Group) -> bool:
        if a.dimension != b.dimension:
            return False
        pairs = zip(self.members.of(a), self.members.of(b), strict=True)
        return all(np.array_equal(first, second) for (_, first), (_, second) in pairs)


def name_tags(job: Job, several: bool) -> None:
    """A set that is just the elements of an unnamed tag, or of `several`, becomes the name of that tag."""
    groups = job.mesh.groups
    if not any(group.values and not group.nodal for group in groups):
        return
    tags, named = _Tags(job), {(g.dimension, g.tag) for g in groups if g.name}
    covered = {g: tags.covered_by(g) for g in groups if g.name and g.values and not g.nodal}
    plain: dict[Group, list[Group]] = {}
    for group, own in sorted(covered.items(), key=lambda item: len(item[1])):
        keys = {(group.dimension, tag) for tag in own if tag != group.tag}
        if own and 0 not in own and (several or len(own) == 1) and not keys & named:
            named |= keys
            plain[group] = [Group(group.name, group.dimension, tag) for tag in own]
    job.mesh.groups = tuple(each for group in groups for each in plain.get(group, [group]))


def _as_elements(job: Job, tags: _Tags, namesakes: list[Group]) -> Iterator[Group]:
    """The groups of one name, with its node sets as the facets and edges that they cover."""
    plain = [group for group in namesakes if not group.nodal]
    yield from plain
    for group in namesakes:
        if group.nodal and 0 < group.dimension < job.top and not any(tags.are_alike(group, g) for g in plain):
            yield group._replace(nodal=False)


def add_faces(job: Job) -> None:
    """For a format with sets of both kinds. A deck's surface and node set of one name are one nodal group."""
    if any(group.nodal and group.dimension for group in job.mesh.groups):
        tags, namesakes = _Tags(job), by_name(job.mesh.groups).values()
        groups = (group for own in namesakes for group in _as_elements(job, tags, own))
        job.mesh.groups = tuple(dict.fromkeys([*job.mesh.groups, *groups]))


def replace_node_sets(job: Job, with_points: bool) -> None:
    """For a format that has none. `with_points`, a set that covers no element becomes tagged points."""
    mesh = job.mesh
    if not any(group.nodal for group in mesh.groups):
        return
    tags, namesakes = _Tags(job), by_name(mesh.groups)
    kept = {group for own in namesakes.values() for group in _as_elements(job, tags, own)}
    groups = [group._replace(nodal=False) for group in mesh.groups]
    groups = [g for g, old in zip(groups, mesh.groups, strict=True) if g in kept or not (g.name or old.nodal)]
    nodes = Members([held_vertices(mesh.point_data, mesh.pinned, mesh.required)])
    points: list[Block] = []
    for name, own in namesakes.items() if with_points else ():
        if all(g.nodal and g.dimension == 0 for g in own) and len(
            found := nodes.vertices(own, len(mesh.points))
        ):
            tag = own[0].tag
            if (0, tag) not in tags.counts:
                points.append(Block("vertex", found[:, None], np.full(len(found), tag, np.int32), {}))
                groups.append(Group(name, 0, tag))
    if points:
        job.blocks = list(merge_kinds([*job.blocks, *points]).values())
    mesh.groups = tuple(groups)


def drop_hidden(job: Job) -> None:
    """For a format in which an element has one group: the name of a set that is no element's tag."""
    if any(group.values for group in job.mesh.groups):
        counts = _Tags(job).counts
        job.mesh.groups = tuple(g for g in job.mesh.groups if not g.values or (g.dimension, g.tag) in counts)
