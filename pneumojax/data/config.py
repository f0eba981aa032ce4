"""How a source is read, and which of its rows and classes a run uses."""

import dataclasses
from typing import Literal

from pneumojax.core.settings import setting


@dataclasses.dataclass(frozen=True)
class DataConfig:
    positive: str | None = setting(None, "The disease class; by default told from the names")
    classes: tuple[str, ...] = setting((), "Keep only these classes")
    merge: tuple[str, ...] = setting((), "Classes to join, each as NEW=OLD+OLD")
    sites: tuple[str, ...] = setting((), "Keep only these sites")
    subtypes: bool = setting(False, "Use subtypes, such as bacterial and viral, as classes")
    near_copies: bool = setting(True, "Count resized, cropped and recompressed images as copies")
    columns: tuple[str, ...] = setting((), "A manifest's own column names, as label=Diagnosis")
    skip_unreadable: bool = setting(
        False, "Leave out unreadable images, and name them in the report"
    )
    dicom_patients: bool = setting(True, "Take missing patients from DICOM headers, as pseudonyms")
    tfds_dir: str | None = setting(None, "Where tfds:NAME lies; by default TFDS_DATA_DIR")
    finding: str = setting("pneumonia", "CheXpert: the column that is the label")
    uncertain: Literal["drop", "negative", "positive"] = setting(
        "drop", "CheXpert: what becomes of rows marked -1"
    )
    views: Literal["frontal", "all"] = setting("frontal", "CheXpert: the views to keep")
