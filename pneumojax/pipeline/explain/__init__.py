"""Heat maps and neighbours of a stored run."""
