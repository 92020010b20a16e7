"""`show`: prints what a golden holds."""
