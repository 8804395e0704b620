"""The columns that hold a benchmark's truth, however they are spelt."""

from collections.abc import Mapping

import numpy as np

from cellarena.base.arrays import Bools
from cellarena.base.errors import InputError

# How R, pandas, databases and spreadsheets write a missing value, and how people do.
_NO_LABEL = (
    *("", "na", "nan", "<na>", "n/a", "#n/a", "n.a.", "na_character_", "none", "null", "missing", "-", "?"),
    *("unassigned", "unknown", "unlabelled", "unlabeled", "unannotated"),
)


def words_in(columns: Mapping[str, np.ndarray], name: str) -> np.ndarray | None:
    """A column as text without padding, by its exact name or else in any letter case; None if there is none."""
    alike = [name] if name in columns else [own for own in columns if own.strip().lower() == name]
    if len(alike) > 1:
        raise InputError(f"needs one column named {name}; it has: {', '.join(alike)}")
    return np.char.strip(np.asarray(columns[alike[0]], str)) if alike else None


def required_words(columns: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    if (words := words_in(columns, name)) is None:
        raise InputError(f"needs one column named {name}; it has: {', '.join(columns) or 'none'}")
    return words


def is_labelled(labels: np.ndarray) -> Bools:
    return ~np.isin(np.char.lower(labels), _NO_LABEL)


def names_a_type(labels: np.ndarray) -> Bools:
    """In a benchmark's truth. SNARE-seq's authors wrote "Mis" for their miscellaneous cells."""
    return is_labelled(labels) & (np.char.lower(labels) != "mis")
