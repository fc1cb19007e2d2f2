"""The cavity operator: what a candidate is, which ones win, and how they are applied."""
