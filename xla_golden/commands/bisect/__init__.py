"""`bisect`: finds the release or the night in which a case changed."""
