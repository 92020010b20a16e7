"""Other builds of TensorFlow and jaxlib, for `matrix`, `bisect` and `compare`."""
