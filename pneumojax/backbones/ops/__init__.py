"""Convolutions and pools, in the forms that are fastest on each platform."""
