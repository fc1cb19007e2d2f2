"""The model that a mesh itself implies: its creases, and smooth patches between them."""
