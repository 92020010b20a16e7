"""Frozen values that every other layer shares. Nothing here does I/O or imports TensorFlow."""
