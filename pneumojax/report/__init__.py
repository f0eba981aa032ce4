"""Figures, tables and the HTML pages."""

from pneumojax.report.names import CONTROLS
from pneumojax.report.page import FIGURE_FILES, About, write

__all__ = ["CONTROLS", "FIGURE_FILES", "About", "write"]
