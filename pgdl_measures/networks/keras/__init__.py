"""The `Network` of a Keras model, of any Keras version."""
