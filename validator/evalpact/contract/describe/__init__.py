"""What can be said of a contract without running it."""
