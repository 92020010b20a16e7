"""Expected values and error budgets, from XLA's interpreter."""
