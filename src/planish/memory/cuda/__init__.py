"""The CUDA driver: contexts, streams, events and errors."""
