"""A model's scores fitted to a new site, from a graph of its images and a few labels."""
