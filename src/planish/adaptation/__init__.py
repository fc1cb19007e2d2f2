"""Changing connectivity: passes that each propose operations, choose among them and apply them."""
