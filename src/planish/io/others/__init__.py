"""Every other format that meshlane knows."""
