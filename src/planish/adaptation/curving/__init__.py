"""Second-order results. The passes work on the corners, and then the edges get their mid-side nodes."""
