"""What a run and its controls are called, in the order in which they are shown."""

NAMES = {
    "result": "This run",
    "no_graph": "No graph",
    "random_graph": "Random neighbours",
    "no_supervision": "No supervision",
    "site_only": "The site alone",
    "shuffled_batches": "Shuffled batches",
    "sorted_batches": "Class-sorted batches (leaks labels)",
}
CONTROLS = tuple(NAMES)[1:]
