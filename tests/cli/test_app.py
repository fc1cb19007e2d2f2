import os
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest
from layer_samples import extruded_ring

import planish
from planish.cli import compiling, options
from planish.cli.console import COMPILING, Console
from planish.compute.ahead import manifest
from planish.compute.cache import log
from planish.smoothing.methods import METHODS


def imported_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "planish", *words]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in ended.stderr.splitlines()}


def test_help_loads_nothing_heavy():
    assert {"typer"} == imported_by("--help") & {"typer", "numba", "numpy", "llvmlite", "rich"}


def test_a_warm_run_in_a_pipe_loads_no_compiler(run, plate):
    for _ in range(2):  # kernels that this process loaded earlier may be in no cache
        imported = imported_by("smooth", "plate.vtu", "out.vtu", "--device", "cpu")
    assert {"numpy"} == imported & {"numpy", "numba", "rich", "matplotlib", "cuda"}


def test_version(run):
    assert run("--version")[:2] == (0, f"planish {planish.__version__}\n")


def test_the_help_offers_every_method():
    assert get_args(get_args(get_args(options.Method)[0])[0]) == METHODS


def test_compiling_is_announced_once(capsys):
    with Console(as_json=False):
        log.info("compiling %s", "one")
        log.info("compiling %s", "another")
    assert capsys.readouterr().err == f"planish: {COMPILING}\n"


@pytest.mark.parametrize("consequence", [lambda console: console.progress("smooth"), lambda console: 1 / 0])
def test_an_interrupt_that_python_drops_still_ends_the_run(capsys, consequence):
    class Finalised:
        def __del__(self):
            raise KeyboardInterrupt

    with pytest.raises(SystemExit, match="1"), Console(as_json=False) as console:
        Finalised()
        consequence(console)
    assert capsys.readouterr().err == "planish: error: interrupted\n"


def test_a_terminal_shows_progress_and_plain_warnings(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with Console(as_json=False) as console:
        console.progress("smooth", 3, 20)
        console.warn("the field '[/bold] :smile:' is lost")
        console.result({}, ["done"])
    out, err = capsys.readouterr()
    assert out == "done\n"
    assert "3/20" in err and "the field '[/bold] :smile:' is lost" in err


def test_compile_makes_what_the_cache_lacks_and_names_what_fails(run, monkeypatch, tmp_path):
    monkeypatch.setenv("PLANISH_CACHE_DIR", str(tmp_path / "cache"))
    wanted = [next(one for one in manifest.read().launches if one.name == "_iota")]
    monkeypatch.setattr(compiling, "known_launches", lambda target: wanted)
    records = [run("compile --device cpu --json").json for _ in range(2)]
    assert [(record["devices"], record["compiled"]) for record in records] == [(["cpu"], 1), (["cpu"], 0)]
    wanted[0] = wanted[0]._replace(members=("int", "None"))
    assert "cannot compile _iota" in run("compile --device cpu").error


def test_compile_refuses_a_cache_that_cannot_be_written(run, plate, monkeypatch):
    monkeypatch.setenv("PLANISH_CACHE_DIR", os.path.join("plate.vtu", "cache"))
    assert "PLANISH_CACHE_DIR" in run("compile").error


@pytest.mark.parametrize("verb", ["smooth", "improve", "adapt"])
def test_the_manifest_lists_every_kernel_of_a_real_job(plate, tmp_path, verb):
    """If this fails, `make manifest` brings it up to date."""
    script = f"""
from planish.cli import main
from planish.compute import cpu
from planish.compute.ahead import manifest
load = cpu._load
def checked(supply, *launch):
    if manifest.as_launch(*launch) not in manifest.read().launches:
        exit(str(launch[0].name))
    return load(supply, *launch)
cpu._load = checked
for name in {["plate.vtu", "layer.vtu"][: 1 + (verb == "adapt")]}:
    try:
        main([{verb!r}, name, "out.vtu", *{["--field", "front", "--cells", "5000"] * (verb == "adapt")}])
    except SystemExit as end:
        assert not end.code, end.code
"""
    layer = extruded_ring(1e-3, far=20.0)
    layer.point_data["front"] = np.tanh(np.hypot(*layer.points.T))
    planish.write(tmp_path / "layer.vtu", layer)
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
