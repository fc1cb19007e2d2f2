"""Files appear whole or not at all."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from planish.errors import PlanishError
from planish.io.render import Chunks


@contextmanager
def naming(action: str, path: str | os.PathLike[str]) -> Iterator[Path]:
    """Errors within say which file could not be read or written."""
    try:
        yield Path(path)
    except PlanishError as error:
        raise PlanishError(f"cannot {action} {os.fspath(path)}: {error}") from None
    except OSError as error:
        raise PlanishError(f"cannot {action} {os.fspath(path)}: {error.strerror or error}") from error
    except MemoryError:
        raise PlanishError(f"cannot {action} {os.fspath(path)}: there is not enough memory") from None


def check_target(path: Path) -> Path:
    """The file that writing to `path` replaces: a symbolic link is followed, and stays a link."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise PlanishError(f"the folder {target.parent} does not exist; create it first")
    if os.path.lexists(target) and not target.is_file():
        raise PlanishError(f"{target.name} is {'a folder' if target.is_dir() else 'not a regular file'}")
    if target.exists() and not os.access(target, os.W_OK):
        raise PlanishError(f"{target.name} is read-only; choose another name")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise PlanishError(f"no permission to create files in {target.parent}")
    return target


def save(files: Mapping[Path, Chunks]) -> None:
    """Write every file under a temporary name, and rename them only when all are complete."""
    staged: dict[Path, Path] = {}
    try:
        for path, chunks in files.items():
            target = check_target(path)
            staged[target] = target.with_name(f".planish-{os.urandom(8).hex()}.tmp")
            with open(staged[target], "xb") as file:
                if replaces := target.exists():
                    _copy_permissions(target, staged[target])
                for chunk in chunks:
                    file.write(chunk)
                if replaces:  # the old contents may go only once the new ones are on the disk
                    file.flush()
                    os.fsync(file.fileno())
        try:
            _rename(staged)
        except KeyboardInterrupt:  # a mesh and its fields must not come from different runs
            _rename(staged)
            raise
    finally:
        for temporary in staged.values():
            with suppress(OSError):
                temporary.unlink()


def _rename(staged: Mapping[Path, Path]) -> None:
    for target, temporary in staged.items():
        if temporary.exists():
            os.replace(temporary, target)


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    if hasattr(os, "chown"):
        for owner in (-1, status.st_uid):
            with suppress(OSError):  # only root may give a file away
                os.chown(new, owner, status.st_gid)
    with suppress(PermissionError):  # some file systems have no modes
        new.chmod(stat.S_IMODE(status.st_mode))
