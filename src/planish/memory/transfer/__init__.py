"""Copies between and within host, pinned and device memory."""
