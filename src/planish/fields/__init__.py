"""Carrying fields from one mesh to another."""

from planish.fields.carrying import Carried, carry_fields, moved_cell_fields
from planish.fields.vertex import moved_fields

__all__ = ["Carried", "carry_fields", "moved_cell_fields", "moved_fields"]
