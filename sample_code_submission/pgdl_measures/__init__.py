"""Generalization measures and their helpers. All of it also runs on Python 3.7 with TensorFlow 2.2."""
