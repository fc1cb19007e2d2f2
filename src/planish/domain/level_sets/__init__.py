"""Vertex fields whose level is an interface: how they are read between vertices, and how they are known."""
