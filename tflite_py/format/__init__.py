"""The .tflite file: reading it into a Graph, and writing one."""
