"""The manifest, the processes that compile ahead of a job, and the code that a wheel brings."""

import inspect
import os
import shutil
import zipfile
from pathlib import Path

import build_wheel
import pytest

import planish
from planish.compute.ahead import manifest, shipped, workers
from planish.compute.ahead.forecast import forecast
from planish.compute.ahead.manifest import Launch, Manifest
from planish.compute.jit import toolchain

IOTA = Launch("planish.compute.rows", "_iota", ("int", "<i4[]"))


def test_every_entry_of_the_manifest_fits_the_source():
    """If this fails, `make manifest` brings it up to date."""
    known = manifest.read()
    assert IOTA in known.launches
    for launch in known.launches:
        kernel, signature = manifest.resolve(launch)
        inspect.signature(kernel.function).bind(0, *signature[1:])
        assert manifest.as_launch(kernel, signature) == launch
    for name in known.tuples:
        kind, *members = manifest._signature(name)
        assert kind is tuple or len(members) == len(kind._fields), name
    assert manifest.as_text(*known) == manifest.PATH.read_text("ascii")


def test_the_forecast_follows_the_samples_that_are_most_like_the_job():
    def launches(names):
        return [Launch("m", name, ()) for name in names]

    masks = {"a": 0b111, "b": 0b011, "c": 0b001, "d": 0b001, "e": 0b001, "f": 0b001, "g": 0b010, "h": 0b100}
    known = Manifest(
        [("adapt",)] * 2 + [("smooth",)], {}, dict(zip(launches(masks), masks.values(), strict=True))
    )

    def after(facts, made):
        return {one.name: chance for one, chance in forecast(known, facts, launches(made)).items()}

    assert list(after(("adapt",), "a").items()) == [("b", 1), *((name, 0.5) for name in "cdefg")]
    assert after(("adapt",), "abcdez") == {"f": 1}
    assert after(("smooth",), "a") == {"h": 1}
    assert after(("unknown",), "a") == {}


@pytest.mark.parametrize("given", ["0", "two", "-1", "1.5"])
def test_a_bad_number_of_processes_is_refused(given, monkeypatch):
    monkeypatch.setenv("PLANISH_COMPILE_PROCESSES", given)
    with pytest.raises(planish.PlanishError, match="PLANISH_COMPILE_PROCESSES"):
        workers.most_processes(4)


def test_processes_are_as_many_as_cores_and_memory_allow(monkeypatch):
    monkeypatch.delenv("PLANISH_COMPILE_PROCESSES")
    monkeypatch.setattr(workers, "free_host_bytes", lambda: 3 * workers.PROCESS_BYTES)
    assert [workers.most_processes(cores) for cores in (1, 2, 8)] == [1, 2, 3]


def test_a_program_that_embeds_python_is_not_started_again(monkeypatch):
    assert workers.can_help()
    monkeypatch.setattr("sys.executable", "/opt/bin/paraview")
    assert not workers.can_help()


def test_another_process_compiles_ahead_past_stale_entries_and_ends_with_the_job(tmp_path, output_of):
    listed = ["gone 1 <i4[]", "_iota 1 int None", "_iota 1 int <i4[]"]
    (tmp_path / "manifest").write_text(
        "job count\n" + "".join(f"kernel planish.compute.rows {one}\n" for one in listed)
    )
    source = f"""
        import logging, os, pathlib, time
        from planish.compute import choose_device
        from planish.compute.ahead import compiling, manifest, workers
        from planish.compute.ahead.manifest import Launch
        from planish.compute.rows import arange

        manifest.PATH, workers.PAUSE_SECONDS = pathlib.Path({str(tmp_path / "manifest")!r}), 100
        device = choose_device("cpu", 2, job=("count",))
        while not compiling.is_ready({IOTA!r}, None):
            time.sleep(0.05)
        logging.basicConfig(level="INFO")  # which would tell of a compilation
        print(device.fetch(arange(device, 3)), workers.workers(os.getpid())._processes[0].pid)
    """
    printed = output_of(source, PLANISH_CACHE_DIR=str(tmp_path / "cache"), PLANISH_COMPILE_PROCESSES="2")
    values, _, process = printed.rpartition(" ")
    assert values == "[0 1 2]"
    with pytest.raises(ProcessLookupError):
        os.kill(int(process), 0)


COUNTING = """
    import sys
    from planish.compute import choose_device
    from planish.compute.rows import arange

    device = choose_device({device!r}, 1)
    print(device.fetch(arange(device, 3)), "numba" in sys.modules)
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A copy of the package, with the kernels that COUNTING takes."""
    if not shipped._suitable(None):
        pytest.skip("the wheel has no code for this processor")
    folder, package = tmp_path_factory.mktemp("site"), Path(planish.__file__).parent
    shutil.copytree(package, folder / "planish")
    wanted = [IOTA, *(one for one in manifest.read().launches if one.module == "planish.compute.cpu")]
    generations = build_wheel.GENERATIONS if toolchain.has_cuda_compiler() else []
    build_wheel.write_archives(folder / shipped.FOLDER.relative_to(package.parent), wanted, generations)
    return folder


def test_shipped_code_runs_with_no_compiler_and_no_cache(installed, device, tmp_path, output_of):
    place = {"PYTHONPATH": str(installed), "PLANISH_CACHE_DIR": str(tmp_path / "cache")}
    assert output_of(COUNTING.format(device=device), **place) == "[0 1 2] False"
    assert not (tmp_path / "cache").exists()


def test_each_generation_of_gpu_has_its_cubins(installed):
    pytest.importorskip("numba_cuda")
    archives = list(installed.rglob("sm_*.zip"))
    assert len(archives) == len(build_wheel.GENERATIONS)
    for path in archives:
        with zipfile.ZipFile(path) as archive:
            assert archive.read(shipped.key(*manifest.resolve(IOTA))).partition(b"\0")[2][:4] == b"\x7fELF"


def test_shipped_code_is_not_used_for_a_source_that_was_edited(installed, tmp_path, output_of):
    shutil.copytree(installed / "planish", tmp_path / "site" / "planish")
    rows = tmp_path / "site" / "planish" / "compute" / "rows.py"
    rows.write_text(rows.read_text("utf-8").replace("first + i", "first + 2 * i"), "utf-8")
    assert output_of(COUNTING.format(device="cpu"), PYTHONPATH=str(tmp_path / "site")).startswith("[0 2 4]")


def test_a_constant_that_was_changed_is_another_key(monkeypatch):
    from planish.compute import cpu

    before = shipped.key(cpu._work, (tuple,))
    monkeypatch.setattr(cpu, "IDLE_SPINS", 1)
    assert shipped.key(cpu._work, (tuple,)) != before


def test_a_processor_without_the_level_gets_no_shipped_code(monkeypatch):
    features = ",".join(f"+{name}" for name in shipped.LEVEL_FEATURES)
    for triple, has, suits in [
        ("x86_64-unknown-linux-gnu", features, True),
        ("x86_64-unknown-linux-gnu", features.replace("+avx2", "-avx2"), False),
        ("x86_64-pc-windows-msvc", features, False),
        ("aarch64-unknown-linux-gnu", "", False),
    ]:
        monkeypatch.setattr(toolchain, "processor", lambda text=f"{triple} name {has}": text)
        assert bool(shipped._suitable(None)) == suits
