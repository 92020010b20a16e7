"""Backends that take a golden's stored module through PJRT. None of them needs TensorFlow."""
