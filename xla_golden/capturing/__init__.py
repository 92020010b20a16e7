"""Runs inside a capture's command, and writes what that compiles into a temporary folder."""
