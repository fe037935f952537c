"""The reference runner: run a contract, and read the bundle that it leaves."""
