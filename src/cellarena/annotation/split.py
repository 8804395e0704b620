"""Share a paired set's cells out to the reference, the query and the bridge."""

from collections.abc import Mapping

import numpy as np

from cellarena.base.arrays import Ints
from cellarena.base.errors import InputError
from cellarena.data.labels import names_a_type, required_words, words_in

PARTS = ("reference", "query", "bridge")


def split_cells(columns: Mapping[str, np.ndarray], rotation: int = 0) -> tuple[np.ndarray, list[Ints]]:
    """Every cell's type, and the rows of each part. Cells without a type are in none.

    A column `split` decides. Otherwise the batches are dealt out in turn, by name; with fewer than three,
    the reference and the bridge are halves of a batch. Each `rotation` of such a deal passes the roles on to
    the next part, so that three in a row have no query cell in common. Every third deals afresh, in random order.
    """
    cell_type, split, batches = (
        required_words(columns, "cell_type"),
        words_in(columns, "split"),
        words_in(columns, "batch"),
    )
    typed = np.flatnonzero(names_a_type(cell_type))
    if split is not None:
        parts = [typed[np.char.lower(split[typed]) == part] for part in PARTS]
    else:
        batch = np.unique(np.zeros(len(typed)) if batches is None else batches[typed], return_inverse=True)[1]
        if deal := rotation // 3:
            rng = np.random.default_rng(deal)
            order = rng.permutation(len(typed))
            typed, batch = typed[order], rng.permutation(batch.max(initial=0) + 1)[batch[order]]
        dealt = _dealt(typed, batch)
        parts = [np.sort(dealt[(role + rotation) % 3]) for role in range(3)]
    if len(np.unique(cell_type[parts[0]])) < 2 or not len(parts[1]):
        sizes = ", ".join(f"{len(rows)} {part}" for part, rows in zip(PARTS, parts, strict=True))
        raise InputError(
            f"needs a reference of two or more types, and a query; its labelled cells are {sizes}"
        )
    return cell_type, parts


def _dealt(rows: Ints, batch: Ints) -> list[Ints]:
    sizes = np.bincount(batch)
    if len(sizes) >= 3:
        return [rows[batch % 3 == part] for part in range(3)]
    if len(sizes) == 2:
        larger = batch == sizes.argmax()
        return [rows[larger][::2], rows[~larger], rows[larger][1::2]]
    return [rows[part::3] for part in range(3)]
