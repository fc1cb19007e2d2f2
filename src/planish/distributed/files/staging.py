"""Files that many ranks write appear whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from planish.distributed.exchange.team import Team, together
from planish.io import atomic


@contextmanager
def staged(team: Team, paths: Iterable[Path]) -> Iterator[list[Path]]:
    """Empty files to fill, which take these names, in this order, once all ranks have left the block well."""
    targets, drafts = [], []
    try:
        with together(team.given):
            for path in () if team.rank else paths:
                targets.append(target := atomic.check_target(path))
                drafts.append(draft := target.with_name(f".planish-{os.urandom(8).hex()}.tmp"))
                draft.touch(exist_ok=False)
                with suppress(OSError):
                    shutil.copymode(target, draft)
            shared = team.first(drafts)
            if not all(draft.exists() for draft in shared):
                raise OSError(f"rank {team.rank} does not see the folder of rank 0; use a shared file system")
            yield shared
        for draft, target in zip(drafts, targets, strict=True):
            os.replace(draft, target)
    finally:
        for draft in drafts:
            with suppress(OSError):
                draft.unlink()
