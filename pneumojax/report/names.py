"""What a run and its controls are called, in the order in which they are shown."""

from collections.abc import Iterable

NAMES = {
    "result": "This run",
    "unadapted": "Before adapting",
    "threshold_only": "Threshold and calibration only",
    "no_graph": "No graph",
    "random_graph": "Random neighbours",
    "labels_only": "Local labels only",
    "no_supervision": "No supervision",
    "site_only": "The site alone",
    "attributes_only": "The attributes alone",
    "shuffled_batches": "Shuffled batches",
    "sorted_batches": "Class-sorted batches (leaks labels)",
}
CONTROLS = tuple(NAMES)[1:]


def titled(names: Iterable[str]) -> dict[str, str]:
    """Each name's title, in the order above. A step's own controls follow, under their names."""
    given = list(names)
    return {name: NAMES.get(name, name) for name in (*NAMES, *given) if name in given}
