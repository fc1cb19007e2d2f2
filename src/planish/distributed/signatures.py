"""The verbs for parts take their arguments and their defaults from the serial ones."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate

from planish.distributed.contents import team_of
from planish.distributed.part import Part
from planish.mesh.mesh import Mesh


def like[**P](
    serial: Callable[Concatenate[Mesh, P], Any],
) -> Callable[[Callable[..., Any]], Callable[Concatenate[Part, P], Any]]:
    """A verb gets all the arguments by name, after its team and its part."""
    mesh, *others = inspect.signature(serial).parameters.values()
    parameters = [mesh.replace(name="part", annotation=Part), *others]

    def decorate(verb: Callable[..., Any]) -> Any:
        signature = inspect.signature(verb).replace(parameters=parameters)

        @wraps(verb)
        def call(part: Part, *arguments: Any, **options: Any) -> Any:
            with team_of(part) as team:
                (bound := signature.bind(part, *arguments, **options)).apply_defaults()
                return verb(team, **bound.arguments)

        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    return decorate
