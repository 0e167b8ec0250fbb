"""A model as data: the graph that a file declares, and the values that flow through it."""
