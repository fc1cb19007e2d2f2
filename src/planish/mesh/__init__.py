"""The mesh as users hold it, and its conversions."""
