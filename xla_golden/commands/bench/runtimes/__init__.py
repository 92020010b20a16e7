"""The ways of running a case that `bench` times: one file for each."""
