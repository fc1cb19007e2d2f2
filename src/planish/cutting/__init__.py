"""Make a level set an interface of the mesh."""
