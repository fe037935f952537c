"""One trial, through its five stages."""
