"""Which kernels the tests launch, and with what arguments, kept for a later process to compile for CUDA."""

import importlib
import os
import pickle
import pkgutil
import sys
from pathlib import Path

import planish
from planish.compute.kernel import Kernel, describe

CPU_ONLY = "planish.compute.cpu"


def imported_kernels():
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("planish.")]
    found = [value for module in modules for value in vars(module).values() if isinstance(value, Kernel)]
    return {kernel.name: kernel for kernel in found if kernel.function.__module__ != CPU_ONLY}


def all_kernels():
    for module in pkgutil.walk_packages(planish.__path__, "planish."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    return imported_kernels()


def record(folder):
    """On the CPU the key of loaded code is its signature; on a GPU it starts with the device's number."""
    launches = {
        name: [key for key in kernel.loaded if isinstance(key[0], type)]
        for name, kernel in imported_kernels().items()
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, f"{os.getpid()}.pickle").write_bytes(pickle.dumps(launches))


def recorded(folder):
    """The signatures of each kernel over all processes, from the simplest to the fullest."""
    merged = {}
    for path in Path(folder).glob("*.pickle"):
        for name, signatures in pickle.loads(path.read_bytes()).items():
            merged.setdefault(name, {}).update({describe(signature): signature for signature in signatures})
    return {
        name: [known[text] for text in sorted(known, key=lambda text: (-text.count("None"), text))]
        for name, known in merged.items()
    }
