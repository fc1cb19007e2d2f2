"""Medit meshes, and the solution files that go with them."""
