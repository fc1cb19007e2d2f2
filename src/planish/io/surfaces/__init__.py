"""Formats that hold only surfaces."""
