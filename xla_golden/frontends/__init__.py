"""Where programs come from, a folder for each source."""
