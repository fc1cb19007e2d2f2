"""Legacy VTK, VTU and XDMF, which list cells and fields alike."""
