"""Figures, tables and the HTML page."""

from pneumojax.report.page import FIGURE_FILES, About, write

__all__ = ["FIGURE_FILES", "About", "write"]
