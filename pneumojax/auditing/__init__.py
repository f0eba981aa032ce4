"""Checks of a data set: unreadable files, copies, shared patients, balance and shortcuts."""

from pneumojax.auditing.audit import Audit, audit

__all__ = ["Audit", "audit"]
