"""One module for each kind in `environment.extra_tools`."""
