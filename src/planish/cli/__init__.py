"""The `planish` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import os
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command and exit: with 0 if it is done, 1 if it refused or failed, 2 for wrong usage."""
    # NumPy's BLAS would start a spinning thread for each core on import, and planish has no use for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from planish.cli.app import app

    app(arguments, prog_name="planish")
