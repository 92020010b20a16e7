"""Records and checks cases, for the commands, pytest and `xla_snapshot`.

`task.py` plans what a case owes, `record.py` and `check.py` observe in a worker, and `verify.py`
runs those, has the result judged, and commits the files.
"""
