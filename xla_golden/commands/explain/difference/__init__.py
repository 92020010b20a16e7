"""Finds the first value in which a program differs from an earlier one, or from its original."""
