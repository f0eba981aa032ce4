"""What `scripts/gpu-check` runs, on this machine's devices or as a compilation for an H100."""
