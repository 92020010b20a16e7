"""The commands. To add one, add a module with a function `command`, or a folder with a `cli.py`
that has one. Typer makes the options of its arguments, and the help of its docstring. A trailing
`_` is dropped from the name, for one that is a keyword of Python.
"""
