"""A mesh as the passes see it."""

from planish.domain.input import load
from planish.domain.options import Options
from planish.problem import pose


def problem_of(backend, mesh, reconnecting=False, **options):
    return pose(load(backend, mesh), Options(**options), "isotropic", reconnecting)


def working_mesh(backend, mesh, **options):
    return problem_of(backend, mesh, **options).working_mesh()
