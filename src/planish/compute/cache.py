"""Machine code kept on disk, under a digest of everything that went into it."""

import contextlib
import hashlib
import logging
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from planish.compute.jit import toolchain
from planish.compute.kernel import Kernel, describe, fingerprint

log = logging.getLogger("planish.compute")

_DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    if chosen := os.environ.get("PLANISH_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "planish"


def check_writable() -> None:
    """Raises an OSError if nothing can be kept."""
    folder().mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder()).close()


def entry(kernel: Kernel, signature: Any, target: str) -> Path:
    identity = "\n".join([target, describe(signature), *fingerprint(kernel.function, set())])
    key = hashlib.sha256(toolchain.digest() + identity.encode()).hexdigest()
    return folder() / f"{kernel.name}-{key[:32]}"


def machine_code(
    kernel: Kernel, signature: Any, target: str, build: Callable[[], tuple[str, bytes]]
) -> tuple[str, bytes]:
    """The symbol and code of a kernel for a target, from the cache or else from `build`."""
    path = entry(kernel, signature, target)
    if found := stored(path):
        return found
    with _one_at_a_time(path):
        if found := stored(path):
            return found
        log.info("compiling %s", kernel.name)
        with _interrupts_held():
            symbol, code = build()
            _store(path, symbol.encode() + b"\0" + code)
    return symbol, code


def stored(path: Path) -> tuple[str, bytes] | None:
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        checksum, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(content).digest() == checksum:
            name, _, code = content.partition(b"\0")
            return name.decode(), code
    return None


@contextlib.contextmanager
def _one_at_a_time(path: Path) -> Iterator[None]:
    """Processes that need the same code wait for the first to make it. Without locks, each makes its own."""
    lock = path.with_name(f"{path.name}.lock")
    with contextlib.ExitStack() as held:
        with contextlib.suppress(ImportError, OSError):
            import fcntl

            lock.parent.mkdir(parents=True, exist_ok=True)
            file = held.enter_context(open(lock, "wb"))
            held.callback(lock.unlink, missing_ok=True)
            fcntl.lockf(file, fcntl.LOCK_EX)  # unlike `flock`'s, a forked child does not inherit it
        yield


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """LLVM's callbacks and finalisers swallow a KeyboardInterrupt, so Ctrl-C waits for the block's end."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    caught: list[tuple[Any, ...]] = []
    signal.signal(signal.SIGINT, lambda *details: caught.append(details))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught[0])


def _store(path: Path, content: bytes) -> None:
    """Other processes see the whole file or none. A cache that cannot be written only costs time."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(hashlib.sha256(content).digest() + content)
        draft.replace(path)
    except OSError as error:
        log.info("cannot keep compiled code in %s: %s", path.parent, error)
        with contextlib.suppress(OSError):
            draft.unlink()
