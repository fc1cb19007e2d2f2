"""Exchange with other libraries: DLPack, the CUDA Array Interface and Python's buffers."""
