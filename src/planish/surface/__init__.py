"""The smooth surface that the input's skin samples, and keeping vertices on it."""
