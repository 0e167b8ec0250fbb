"""The tflite-py command."""
