"""One module for each `route.api`."""
