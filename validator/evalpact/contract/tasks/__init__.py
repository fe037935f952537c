"""Reading tasks from files."""
