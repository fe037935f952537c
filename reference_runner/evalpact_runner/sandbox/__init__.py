"""Running code that a model wrote, in a private folder and under limits."""
