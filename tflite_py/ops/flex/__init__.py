"""TensorFlow's own operators ("Select TF"), lowered onto the same tasks as the builtin ones."""
