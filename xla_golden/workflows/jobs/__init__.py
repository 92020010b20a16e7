"""Generators that run in a worker, or in the test's own process for `xla_snapshot`."""
