"""The tags that a cut gives, and those that an earlier one has left."""
