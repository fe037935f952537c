"""A whole run of a benchmark's own harness: its requests, its results, and what ties them."""
