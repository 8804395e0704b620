"""Sizes that are refused from what a file declares, before anything is allocated for it."""

from cellarena.base.errors import InputError
from cellarena.base.machine import memory_bytes

MOST_CELLS = 20_000_000
MOST_FEATURES = 5_000_000
MOST_DENSE_VALUES = 50_000_000_000
LARGEST_CAPTURE = 100_000
"""No chip recovers more cells in one channel."""
FEWEST_GENES_IN_A_CELL = 100

_BYTES_PER_ENTRY = 24  # a value and its index, in the file's form, in ours and in the method's copy
_WHOLE_TRANSCRIPTOME = 5000


def check_shape(cells: int, features: int, entries: int | None = None) -> None:
    """`entries` is the number of stored values of a sparse matrix, and None for a dense one."""
    cells, features = int(cells), int(features)
    if cells > MOST_CELLS or features > MOST_FEATURES:
        raise InputError(
            f"it declares {cells:,} cells × {features:,} features; the limit is {MOST_CELLS:,} × {MOST_FEATURES:,}"
        )
    if entries is None:
        if cells * features > MOST_DENSE_VALUES:
            raise InputError(
                f"it declares a dense matrix of {cells:,} × {features:,}; the limit is {MOST_DENSE_VALUES:,} values"
            )
    elif (
        cells > LARGEST_CAPTURE
        and features > _WHOLE_TRANSCRIPTOME
        and entries < FEWEST_GENES_IN_A_CELL * cells
    ):
        raise unfiltered(f"{cells:,} barcodes with {entries / cells:.0f} features each on average")


def check_memory(entries: int, *, bytes_each: int = _BYTES_PER_ENTRY, remedy: str = "") -> None:
    needed, memory = int(entries) * bytes_each, memory_bytes()
    if needed > memory:
        raise InputError(
            f"{entries:,} values would need {needed / 1e9:,.{int(needed < 1e10)}f} GB, and the limit is the "
            f"{memory / 1e9:.1f} GB of memory that this job may use{remedy and f'; {remedy}'}"
        )


def unfiltered(seen: str) -> InputError:
    return InputError(
        f"the matrix looks unfiltered, with {seen}; use the filtered matrix, such as Cell Ranger's "
        "filtered_feature_bc_matrix, or remove the empty droplets first"
    )
