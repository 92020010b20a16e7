"""`bench`: whether XLA helps a model, and whether it got slower."""
