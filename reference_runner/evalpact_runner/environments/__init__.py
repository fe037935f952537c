"""One module for each `environment.kind`."""
