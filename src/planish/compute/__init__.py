"""Kernels: one Python function of one work item, run on CPU threads or on a CUDA GPU.

Nothing outside this package imports Numba, and this package does so only to compile a kernel that the
disk cache lacks.
"""

from planish.compute.choice import choose_device
from planish.compute.device import Device
from planish.compute.kernel import Table, kernel, shared, shared_or_none, team_kernel
from planish.compute.scan import exclusive_scan, reduce, select
from planish.compute.sort import sort_by_key

__all__ = [
    "Device",
    "Table",
    "choose_device",
    "exclusive_scan",
    "kernel",
    "reduce",
    "select",
    "shared",
    "shared_or_none",
    "sort_by_key",
    "team_kernel",
]
