"""The decorators for kernel code, and how a kernel's arguments and identity are described.

Inside a kernel an array is a bare pointer. It has no length, and no bounds check but in debug mode.
`table[i]` is a number for a 1D array, and row i as a tuple for a 2D one; both can be assigned. Python numbers
arrive as int64 and float64, None as None, and tuples and named tuples of all these as they are.

A kernel is compiled for each combination of argument types that it meets. Tests on the types are resolved
at that point: `argument is None` and `len(argument) == 2`, made directly on a function's own argument.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from planish.memory import Array

# An Array on the host side of a launch, and a pointer inside the kernel.
Table = Any

DEVICE_FUNCTIONS: set[Callable[..., Any]] = set()


def device_function[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function that kernels may call, on either device. It stays a plain Python function too."""
    DEVICE_FUNCTIONS.add(function)
    return function


def device_function_or_none[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `device_function`, but in a kernel the result is None when the first argument is None.

    Numba cannot type a function that returns None from one branch and a tuple from another.
    """
    function.passes_none = True  # type: ignore[attr-defined]
    return device_function(function)


def returns_scratch[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a short device function whose result holds `scratch` tables of its own. It becomes part of its
    caller, which must have the mark too if it returns them. Otherwise LLVM drops the last writes to them."""
    function.inline = "always"  # type: ignore[attr-defined]
    return device_function(function)


class Pointer(NamedTuple):
    """As an argument, memory that a kernel sees as a 1D array. It is cheaper to make than a view."""

    address: int
    dtype: np.dtype
    length: int  # for bounds checks


class Kernel:
    """A function `f(item, *arguments)` that `Device.run` calls for every item, in any order and at once."""

    def __init__(self, function: Callable[..., None], in_teams: bool = False) -> None:
        self.function, self.in_teams = device_function(function), in_teams
        self.name = f"{function.__module__}.{function.__name__}"
        self.__doc__ = function.__doc__
        self.loaded: dict[Hashable, Any] = {}


def kernel(function: Callable[..., None]) -> Kernel:
    return Kernel(function)


def team_kernel(function: Callable[..., None]) -> Kernel:
    """A kernel that may give each item to several threads of a GPU; see `teams`."""
    return Kernel(function, in_teams=True)


def flatten(values: tuple[Any, ...], words: list[Any]) -> tuple[Any, ...]:
    """Append one eight-byte word for each leaf of `values`, and return their signature.

    A signature is a tuple's class followed by one entry for each member: None, `int`, `float`, a nested
    signature, or `(Array, dtype, row shape)`.
    """
    signature: list[Any] = [type(values)]
    for value in values:
        kind = type(value)
        if kind is Array:
            words.append(value.address)
            signature.append((Array, value.dtype, value.shape[1:]))
        elif kind is int or kind is float:
            words.append(value)
            signature.append(kind)
        elif value is None:
            words.append(0)
            signature.append(None)
        elif kind is Pointer:
            words.append(value.address)
            signature.append((Array, value.dtype, ()))
        elif isinstance(value, tuple):
            signature.append(flatten(value, words))
        else:
            words.append(value)
            signature.append(float if isinstance(value, float) else int)
    return tuple(signature)


def word_format(signature: Any) -> str:
    """The `struct` codes of the words that `flatten` gives for this signature."""
    if isinstance(signature, tuple) and signature[0] is not Array:
        return "".join(map(word_format, signature[1:]))
    return "d" if signature is float else "q"


def describe(signature: Any) -> str:
    """A signature as text that is the same in every process."""
    if not isinstance(signature, tuple):
        return getattr(signature, "__name__", "None")
    if signature[0] is Array:
        return f"{signature[1].str}{list(signature[2])}"
    fields = getattr(signature[0], "_fields", "")
    return f"{signature[0].__name__}{fields}({', '.join(map(describe, signature[1:]))})"


def used_globals(function: Callable[..., Any]) -> dict[str, Any]:
    names = function.__code__.co_names
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def bytecode(code: CodeType) -> Iterator[str]:
    """The loaded function, not its file, which may have been edited since."""
    yield repr((code.co_code, code.co_names, code.co_argcount))
    for constant in code.co_consts:
        yield from bytecode(constant) if isinstance(constant, CodeType) else fingerprint(constant, set())


def fingerprint(
    value: Any, seen: set[Any], spell: Callable[[CodeType], Iterable[str]] = bytecode
) -> Iterator[str]:
    """Everything that decides what a function compiles to: its code, its callees' and their constants."""
    if isinstance(value, FunctionType):
        yield f"{value.__qualname__} {value.__dict__}"
        if value not in seen:
            seen.add(value)
            if value.__closure__:
                raise TypeError(f"{value.__qualname__} is a closure, which kernel code may not be")
            yield from spell(value.__code__)
            yield from fingerprint(value.__defaults__, seen)
            for _, part in sorted(used_globals(value).items()):
                yield from fingerprint(part, seen, spell)
    elif isinstance(value, type):
        yield repr((value.__name__, getattr(value, "_fields", None)))
    elif value is None or isinstance(value, (int, float, str, tuple, slice, np.generic)):
        yield repr(value)
    elif getattr(value, "__name__", None) not in ("math", "numpy"):
        raise TypeError(f"kernel code may not use {value!r}: import functions and constants by name")
