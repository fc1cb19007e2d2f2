"""Carrying fields from one mesh to another."""

from planish.fields.vertex import moved_fields

__all__ = ["moved_fields"]
