"""Runs each job in a process of its own, forked from a server that has done the imports."""
