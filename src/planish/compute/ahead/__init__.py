"""Kernels compiled before they are launched: in the wheel, or on other cores while a job waits."""
