"""Which pictures are copies of one another, and which are unlike all the others."""
