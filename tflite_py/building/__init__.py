"""Making and extending models from a script."""
