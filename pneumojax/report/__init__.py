"""Figures, tables and the HTML pages."""

from pneumojax.report.about import About, GraphSample
from pneumojax.report.page import FIGURE_FILES, FOR_A_PAPER, write

__all__ = ["FIGURE_FILES", "FOR_A_PAPER", "About", "GraphSample", "write"]
