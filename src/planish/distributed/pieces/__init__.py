"""From a rank's cells to a job that the serial passes can run, and back."""
