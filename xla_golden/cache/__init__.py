"""Keeps what jobs saw, outside the project, for as long as nothing that they read changes."""
