"""How a source is read, and which of its rows and classes a run uses."""

import dataclasses
import enum
from typing import Literal

from pneumojax.core.settings import setting


class Use(enum.Enum):
    """What rows are read for. Scoring needs no split, and predicting no label or patient either."""

    TRAIN = enum.auto()
    SCORE = enum.auto()
    PREDICT = enum.auto()
    PREDICT_PATIENTS = enum.auto()

    @property
    def reads_labels(self) -> bool:
        return self in (Use.TRAIN, Use.SCORE)


@dataclasses.dataclass(frozen=True)
class DataConfig:
    positive: str | None = setting(None, "The disease class; by default told from the names")
    classes: tuple[str, ...] = setting((), "Keep only these classes")
    merge: tuple[str, ...] = setting((), "Classes to join, each as NEW=OLD+OLD")
    sites: tuple[str, ...] = setting((), "Keep only these sites")
    subtypes: bool = setting(False, "Use subtypes, such as bacterial and viral, as classes")
    near_copies: bool = setting(True, "Count resized, cropped, turned and other versions as copies")
    columns: tuple[str, ...] = setting((), "A manifest's own column names, as label=Diagnosis")
    ignore: tuple[str, ...] = setting(
        (), "Columns and tables that only look like a patient or a split"
    )
    skip_unreadable: bool = setting(
        False, "Leave out unreadable images, and name them in the report"
    )
    dicom_patients: bool = setting(True, "Take patients from DICOM headers, as pseudonyms")
    name_patients: bool | None = setting(
        None, "Whether file names give patients, as patient12_3.png does; none judges by their form"
    )
    folder_patients: bool | None = setting(
        None, "Whether folders inside a class are patients; none judges by their names and number"
    )
    tfds_dir: str | None = setting(None, "Where tfds:NAME lies; by default TFDS_DATA_DIR")
    attributes: tuple[str, ...] = setting((), "Columns to report by, beside age, sex and view")
    finding: str | None = setting(None, "The label, of a table with several; by default pneumonia")
    uncertain: Literal["drop", "negative", "positive"] = setting(
        "drop", "What becomes of rows whose finding is marked -1"
    )
    views: Literal["frontal", "all"] = setting("frontal", "The views to keep of a public set")


def is_reading(key: str) -> bool:
    """Whether a setting says how files are read, and not which rows and classes a model has."""
    section, _, name = key.partition(".")
    return section == "data" and name not in ("positive", "classes", "merge", "sites", "subtypes")
