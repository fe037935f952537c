"""What evalpact does, as Python functions: one file to a job. The commands call these."""
