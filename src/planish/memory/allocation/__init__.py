"""Where memory comes from, how it is addressed, and when it is freed."""
