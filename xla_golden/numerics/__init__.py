"""The arithmetic of generated data, budgets and comparison. No TensorFlow, no I/O."""
