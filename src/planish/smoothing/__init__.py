"""Moving vertices: one file for each method, and the sweep loop that they share."""
