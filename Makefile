# Every target sets up .venv by itself. It needs Python 3.14 or later, and no GPU.
# `.python-version` names 3.14, as numba-cuda, h5py and mmgpy have no builds for 3.15 yet.
# With a GPU, add its packages: `make test EXTRAS=cuda13` (or cuda12).
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
EXTRAS ?=
JOBS ?= auto
MESHES ?=
BIN := .venv/bin
DEBUG_TESTS := tests/domain tests/topology tests/geometry tests/test_untidy.py tests/adaptation/test_periodic.py

# A stamp for each extra that is installed, so that pip runs again only after pyproject.toml changes.
needs = $(addprefix .venv/installed-,$(1) $(EXTRAS))

.PHONY: demo manifest wheel test test-debug test-floors sanitize validate lint bench
.NOTPARALLEL:

demo: $(call needs,plot)
	mkdir -p build
	$(BIN)/python examples/demo.py build/plate.vtu
	$(BIN)/planish smooth build/plate.vtu build/smoothed.vtu
	$(BIN)/planish adapt build/smoothed.vtu build/adapted.vtu --field front --cells 6000 --report build/report.html

# The second run compiles for CUDA each kernel that the first has launched, if numba-cuda is installed.
test: $(call needs,test)
	rm -rf build/launches
	$(BIN)/python -m pytest -n $(JOBS) --dist worksteal --record-launches=build/launches
	$(BIN)/python -m pytest -n $(JOBS) --dist worksteal --compile-launches=build/launches tests/compute/test_cuda_builds.py

# A part of the tests, in which kernels check their indices and every pass checks the mesh.
# Their time goes into compiling, which less optimisation halves.
test-debug: $(call needs,test)
	PLANISH_DEBUG=1 NUMBA_OPT=1 $(BIN)/python -m pytest -n $(JOBS) --dist worksteal $(DEBUG_TESTS)

# The demo, in an environment of its own with the lowest versions that pyproject.toml allows.
test-floors:
	$(PYTHON) .ci/floors.py build/floors hdf5 $(filter cuda%,$(EXTRAS))

# The GPU's tests under compute-sanitizer, which must be on the PATH. `ARGS` go to pytest.
sanitize: $(call needs,test)
	$(BIN)/python tools/sanitize.py $(ARGS)

# Real solvers read what planish writes. micromamba installs them in .solvers, or in $PLANISH_SOLVERS.
# `make validate MESHES=folder` adds the real meshes in that folder to the generated ones.
validate: $(call needs,test peers)
	PLANISH_VALIDATION_MESHES="$(MESHES)" $(BIN)/python -m pytest validation $(ARGS)

# After a change to a kernel's arguments. Tests of the manifest itself may fail until it has been written.
manifest: $(call needs,test)
	rm -rf build/launches
	-$(BIN)/python -m pytest -q -n $(JOBS) --dist worksteal --record-launches=build/launches
	$(BIN)/python tools/manifest.py build/launches

# With compiled kernels, in dist/. `ARGS=--gpus` leaves out those for GPUs, which take most of the time.
wheel: $(call needs,cuda13)
	$(BIN)/python tools/build_wheel.py $(ARGS)

lint: $(call needs,lint)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: $(call needs,peers)
	$(BIN)/python benchmarks/run.py $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("planish needs Python 3.14 or later; name one with PYTHON=" if sys.version_info < (3, 14) else 0)'
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
