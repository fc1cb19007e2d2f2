"""The last touches to cells on walls, whose scatter a flow solver would show in its forces."""
