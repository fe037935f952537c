"""One module for each `scaffold.kind`."""
