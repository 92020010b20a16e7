"""Programs from .keras files, Keras .h5 files and SavedModels."""
