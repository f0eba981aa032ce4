"""Changes to images before a network sees them, and features that need no network."""
