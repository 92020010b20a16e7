"""What a case owes, what was seen, and the status that follows. No I/O."""
