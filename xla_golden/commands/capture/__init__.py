"""`capture`."""
