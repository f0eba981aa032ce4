"""Figures, tables and the HTML page."""

from pneumojax.report.page import About, write

__all__ = ["About", "write"]
