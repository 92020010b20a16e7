"""`explain`: a fault's stage, pass and place, a workaround, and a reproducer."""
