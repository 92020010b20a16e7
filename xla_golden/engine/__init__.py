"""Records and checks cases, for the commands, pytest and `xla_snapshot`."""
