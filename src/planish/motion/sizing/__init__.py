"""The metric that a moving mesh keeps to."""
