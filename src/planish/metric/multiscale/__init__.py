"""The metric of least interpolation error, and what walls add to it."""
