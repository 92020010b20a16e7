"""TensorFlow and Keras programs. `private.py` has every call of a private interface."""
