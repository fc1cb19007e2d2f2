"""What each operator proposes."""
