"""Timing beside the peers: each side in its own process, checked against float64 first."""

from pneumojax.benchmarks.runner import run_suite

__all__ = ["run_suite"]
