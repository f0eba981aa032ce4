"""The stages that `run` and `ablate` share, from a source to fitted chains."""
