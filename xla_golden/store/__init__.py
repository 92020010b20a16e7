"""Goldens on disk: the HDF5 format and the files beside it."""
