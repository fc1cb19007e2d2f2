"""Kernels: one Python function of one work item, run on CPU threads or on a CUDA GPU.

Only `jit` imports Numba, and only to compile a kernel that the disk cache lacks.
"""

from planish.compute.choice import choose_device
from planish.compute.debug import DEBUG
from planish.compute.device import Device
from planish.compute.kernel import Table, device_function, device_function_or_none, kernel, team_kernel
from planish.compute.scan import exclusive_scan, reduce, select
from planish.compute.sort import sort_by_key

__all__ = ["DEBUG", "Device", "Table", "choose_device", "device_function", "device_function_or_none"]
__all__ += ["exclusive_scan", "kernel", "reduce", "select", "sort_by_key", "team_kernel"]
