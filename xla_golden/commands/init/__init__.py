"""`init`: sets a project up, and writes the case for a model file."""
