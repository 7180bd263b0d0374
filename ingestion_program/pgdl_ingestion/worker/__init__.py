"""The process that holds a framework and the submission. It also runs on Python 3.7 with TensorFlow 2.2."""
