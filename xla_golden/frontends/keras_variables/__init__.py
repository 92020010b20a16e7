"""Keeps Keras from allocating a model's weights until it is known that the case has data."""
