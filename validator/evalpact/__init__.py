"""Load, check and preflight evaluation contracts."""
