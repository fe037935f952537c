"""What is wrong with a contract, and where."""
