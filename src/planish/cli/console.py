"""What the command prints: results on stdout; progress, warnings and errors on stderr."""

import json
import logging
import math
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, Self

from planish.errors import PlanishError
from planish.progress import heed_interrupt, interruptible
from planish.report.text import visible

COMPILING = "compiling kernels for this kind of job; they are cached, so later runs start at once"


def table(rows: Sequence[Sequence[Any]], left: int = 1) -> list[str]:
    """Aligned lines, with the first `left` columns flush left and the others flush right."""
    cells = [[visible(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "   ".join(
            cell.ljust(widths[i]) if i < left else cell.rjust(widths[i]) for i, cell in enumerate(row)
        ).rstrip()
        for row in cells
    ]


def _plain(value: Any) -> Any:
    """What strict JSON can hold. It has no infinity, which the measures of a flat cell reach."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(member) for key, member in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(member) for member in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def cuda_cause(error: Any) -> str:
    """A `CudaError` without its place in our code, and without the advice that is meant for Python."""
    return f"{error.description.partition(', or use ')[0]} ({error.name} in {error.call})"


def _cause(error: BaseException) -> str | None:
    """One line for a failure that is no bug of ours."""
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, PlanishError):
        return str(error)
    if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):  # Typer ends that one quietly
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    from planish.memory import CudaError

    if isinstance(error, CudaError):
        return f"{cuda_cause(error)}; --device cpu runs without the GPU"
    if isinstance(error, MemoryError):
        return f"there is not enough memory{f': {error}' if str(error) else ''}"
    return None


class _Listener(logging.Handler):
    def __init__(self, console: "Console") -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.name == "planish.compute" and message.startswith("compiling"):
            self._console.compiling()
        elif record.levelno >= logging.WARNING or record.name == "planish.compute":
            self._console.warn(message)


class Console:
    """The output of one run. As a context it gathers warnings, and turns a failure into one line."""

    def __init__(self, as_json: bool) -> None:
        self.warnings: list[str] = []
        self._as_json = as_json
        self._compiled = 0
        self._bar: Any = None
        self._phase: str | None = None
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        log, listener = logging.getLogger("planish"), _Listener(self)
        self._undo.callback(log.setLevel, log.level)
        self._undo.callback(log.removeHandler, listener)
        log.setLevel(logging.INFO)
        log.addHandler(listener)
        self._undo.enter_context(warnings.catch_warnings())
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: self.warn(str(message))
        self._undo.enter_context(interruptible())
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._end_progress()
        try:
            self._undo.close()
        except KeyboardInterrupt as interrupt:
            error = error and interrupt  # a run that has finished stays so
        if error is not None and (cause := _cause(error)) is not None:
            self._say(f"error: {cause}")
            sys.exit(1)

    def _say(self, line: str) -> None:
        if self._bar is None:
            print(f"planish: {visible(line)}", file=sys.stderr, flush=True)
        else:
            self._bar.console.print(f"planish: {visible(line)}", soft_wrap=True)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            self._say(f"warning: {message}")

    def compiling(self) -> None:
        heed_interrupt()
        if not self._compiled:
            self._say(COMPILING)
        self._compiled += 1
        if self._bar is not None:
            self._bar.update(self._task, remark=f"compiling kernel {self._compiled}")

    def progress(self, phase: str, done: int = 0, total: int | None = None) -> None:
        """A verb's `progress` function. It shows nothing in a pipe."""
        heed_interrupt()
        if not sys.stderr.isatty():
            return
        if self._bar is None:
            self._bar = _progress_bar()
        if phase != self._phase:
            for task in self._bar.task_ids:
                self._bar.remove_task(task)
            self._phase, self._task = phase, self._bar.add_task(visible(phase), total=total, remark="")
        self._bar.update(self._task, completed=done, remark=f"{done}/{total}" if total else str(done or ""))

    def _end_progress(self) -> None:
        if self._bar is not None:
            self._bar.stop()
        self._bar = self._phase = None

    def result(self, record: dict[str, Any], lines: Iterable[str]) -> None:
        """Print the record if JSON was asked for, and else the lines."""
        self._end_progress()
        if self._as_json:
            text = json.dumps(_plain({**record, "warnings": self.warnings}), indent=2)
        else:
            text = "\n".join(map(visible, lines))
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _progress_bar() -> Any:
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[remark]}", markup=False),
        console=console.Console(stderr=True, markup=False, emoji=False, highlight=False),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.start()
    return bar
