"""XLA's HloEvaluator: the reference."""
