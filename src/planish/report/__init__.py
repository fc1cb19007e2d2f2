"""Measures of a mesh, and the tables, pictures and pages made from them."""
