"""Moving vertices: the methods, and the sweep loop that they share."""
