"""Starts a traced program, follows its children, and ends the run."""
