"""A grid of experiments, with each stage computed once for each distinct input."""

from pneumojax.pipeline.ablation.ablate import Ablation, ablate, fit_part
from pneumojax.pipeline.ablation.grid import Grid, make_grid

__all__ = ["Ablation", "Grid", "ablate", "fit_part", "make_grid"]
