"""Build a wheel that holds the manifest's kernels, compiled for x86-64 and for GPUs. It takes no GPU."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from planish.compute import cache
from planish.compute.ahead import shipped
from planish.compute.ahead.compiling import known_launches
from planish.compute.ahead.manifest import Launch, resolve
from planish.compute.jit import toolchain

ROOT = Path(__file__).parents[1]
GENERATIONS = [8, 9, 10, 12]  # Ampere and Ada, Hopper, and the two kinds of Blackwell
NEIGHBOURS = 8  # launches for one process at a time; they share callees, which it then types once


def compiled(generations: list[int], for_gpus: set[Launch], launch: Launch) -> dict[str, tuple[str, bytes]]:
    """An entry for each archive. Numba's part is done once, for the oldest generation."""
    from planish.compute.jit.compiler import assemble, compile_to_ptx

    kernel, signature = resolve(launch)
    build = partial(toolchain.build, kernel, signature)
    found = {shipped.archive_name(None): cache.machine_code(kernel, signature, shipped.LEVEL, build)}
    if generations and launch in for_gpus:
        oldest = min(generations), 0
        build = partial(compile_to_ptx, kernel, signature, oldest)
        symbol, ptx = cache.machine_code(kernel, signature, f"ptx {toolchain.target(oldest)}", build)
        for major in generations:
            name = shipped.archive_name((major, 0), toolchain.cuda_release())
            found[name] = symbol, assemble(ptx, (major, 0))
    key = shipped.key(kernel, signature)
    return {name: (key, symbol.encode() + b"\0" + code) for name, (symbol, code) in found.items()}


def write_archives(folder: Path, launches: list[Launch], generations: list[int]) -> None:
    if toolchain.settings() or os.environ.get("PLANISH_DEBUG"):
        sys.exit("unset PLANISH_DEBUG and Numba's settings, which would shape the code that is shipped")
    entries = defaultdict(dict)
    level = {"NUMBA_CPU_NAME": shipped.LEVEL, "NUMBA_CPU_FEATURES": ""}
    work = partial(compiled, generations, set(known_launches((min(GENERATIONS), 0))))
    with ProcessPoolExecutor(None, get_context("spawn"), _set_environment, (level,)) as pool:
        for found in pool.map(work, launches, chunksize=NEIGHBOURS):
            for name, (key, content) in found.items():
                entries[name][key] = content
    folder.mkdir(parents=True)
    for name, contents in entries.items():
        with zipfile.ZipFile(folder / name, "w") as archive:
            for key, content in contents.items():
                archive.writestr(zipfile.ZipInfo(key), content, zipfile.ZIP_DEFLATED)


def _set_environment(settings: dict[str, str]) -> None:
    os.environ.update(settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", nargs="*", type=int, default=GENERATIONS, help="major compute capabilities")
    parser.add_argument("--out", default=ROOT / "dist", help="the folder for the wheel")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as stage:
        shutil.copytree(ROOT / "src", Path(stage, "src"), ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, stage)
        write_archives(stage / shipped.FOLDER.relative_to(ROOT), known_launches(None), asked.gpus)
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", asked.out, stage], check=True
        )


if __name__ == "__main__":
    main()
