"""Reading a contract: bases, schema, rules, tasks and digests."""
