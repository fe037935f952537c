"""Reports on a web server's traffic."""
