"""`audit`: shows that the goldens can fail, and counts what they exercise."""
