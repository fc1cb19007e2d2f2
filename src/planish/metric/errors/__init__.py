"""Sizes from an estimate of the error in each cell, and such an estimate for a stress."""
