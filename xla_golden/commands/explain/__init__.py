"""`explain`: a fault's stage, pass and place, a way round it, and a reproducer."""
