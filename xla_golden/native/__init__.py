"""Builds and calls the C++ bindings to TensorFlow's copy of XLA."""
