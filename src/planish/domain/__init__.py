"""The checked input, the working mesh, its attributes and its constraints."""
