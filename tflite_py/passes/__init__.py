"""From a subgraph and its input shapes to a program."""
