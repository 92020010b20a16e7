"""`diff`: how the goldens differ from those of a git revision."""
