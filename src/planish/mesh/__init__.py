"""The mesh, and what is derived from it on a device: adjacency, features, colours, point location."""
