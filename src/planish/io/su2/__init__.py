"""The formats of the SU2 solver."""
