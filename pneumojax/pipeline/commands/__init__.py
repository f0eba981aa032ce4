"""The work of each command that writes results."""
