"""One module for each `route.api`, with `build` for the route and `reply` for its parser."""
