"""Build an annotator's input from count tables, matching genes by name and peaks by overlap."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from cellarena.annotation.transfer import Bridge, Transfer
from cellarena.base.arrays import Counts
from cellarena.base.errors import InputError
from cellarena.data.cells import CountTable
from cellarena.data.peaks import on_merged_peaks, standard_peak_names

_FEWEST_SHARED, _SMALLEST_SHARE = 50, 0.05
# What anndata, pandas, R and Seurat call the columns of a matrix that has no names.
_NUMBERED = re.compile(r"(?:V|X|var|col|column|feature|unnamed:)?[ _.-]?(\d+)", re.IGNORECASE)
_LARGE_ENTREZ_ID = 100_000


def assemble(
    reference: CountTable,
    labels: np.ndarray,
    *,
    activity: CountTable | None = None,
    peaks: CountTable | None = None,
    bridge: tuple[CountTable, CountTable] | None = None,
) -> Transfer:
    """`labels` names each reference cell's type. `bridge` is the RNA and the peaks of the same cells.

    Only the genes that all RNA and activity tables share are kept, and likewise the peaks.
    """
    bridge_rna, bridge_peaks = bridge or (None, None)
    if bridge and peaks is None:
        raise InputError("a bridge needs the query's peaks")
    if len(labels) != reference.counts.shape[0]:
        raise InputError(f"there are {len(labels)} labels for {reference.counts.shape[0]} reference cells")
    _cells("bridge", bridge_rna, bridge_peaks)
    if (query_cells := _cells("query", activity, peaks)) is None:
        raise InputError("the query needs gene activity or peaks")
    by_gene = {"reference": reference, "activity": activity, "bridge RNA": bridge_rna}
    genes, rna = _on_shared("genes", _under_common_names(by_gene), _standard_gene_names)
    by_peak = {name: table for name, table in (("query", peaks), ("bridge", bridge_peaks)) if table}
    if by_peak:
        by_peak = dict(zip(by_peak, on_merged_peaks(list(by_peak.values())), strict=True))
    peak_names, atac = _on_shared("peaks", by_peak, standard_peak_names)
    types, codes = np.unique(np.asarray(labels, str), return_inverse=True)
    return Transfer(
        reference=rna["reference"],
        labels=codes,
        types=types,
        genes=genes,
        query_cells=query_cells,
        activity=rna.get("activity"),
        peaks=atac.get("query"),
        peak_names=peak_names if atac else None,
        bridge=Bridge(rna["bridge RNA"], atac["bridge"]) if bridge else None,
    )


def _under_common_names(offered: Mapping[str, CountTable | None]) -> dict[str, CountTable]:
    """One file may go by Ensembl's IDs and another by symbols, with the other kind in a column."""
    tables = {name: table for name, table in offered.items() if table is not None}
    options = [
        [(names, set(_standard_gene_names(names))) for names in _real_names(t)] for t in tables.values()
    ]

    def shared(choice: Sequence[tuple[np.ndarray, set[str]]]) -> int:
        return len(set.intersection(*(spelt for _, spelt in choice)))

    choices = list(product(*options))
    best = max(choices, key=shared)
    chosen = best if shared(best) > 2 * shared(choices[0]) else choices[0]
    return {
        name: replace(table, genes=names)
        for (name, table), (names, _) in zip(tables.items(), chosen, strict=True)
    }


def only_numbered(names: np.ndarray) -> bool:
    """Whether the names are column numbers, perhaps with gaps from a filter. Entrez IDs are larger."""
    if not all(_NUMBERED.fullmatch(name) for name in names):
        return False
    numbers = np.array([float(_NUMBERED.sub(r"\1", name)) for name in names])
    return bool(numbers.max() < max(_LARGE_ENTREZ_ID, len(names) + 1) and (np.diff(numbers) > 0).all())


def _real_names(table: CountTable) -> list[np.ndarray]:
    return [names for names in (table.genes, *table.aliases) if not only_numbered(names)] or [table.genes]


def _standard_gene_names(names: np.ndarray) -> np.ndarray:
    """Seurat writes - for _."""
    return np.char.replace(np.char.upper(np.char.strip(names)), "_", "-")


def _cells(part: str, *tables: CountTable | None) -> int | None:
    sizes = [table.counts.shape[0] for table in tables if table is not None]
    if len(set(sizes)) > 1:
        raise InputError(
            f"the {part}'s two matrices have {sizes[0]} and {sizes[1]} cells; they must be paired"
        )
    return sizes[0] if sizes else None


def _on_shared(
    what: str, offered: Mapping[str, CountTable | None], spelling: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, dict[str, Counts]]:
    """The shared names, in the first table's order and spelling. A repeated name means its first column."""
    tables = {name: table for name, table in offered.items() if table is not None}
    first = next((table.genes for table in tables.values()), np.array([], str))
    if all(np.array_equal(table.genes, first) for table in tables.values()):
        return first, {name: table.counts for name, table in tables.items()}
    if numbered := [name for name, table in tables.items() if only_numbered(table.genes)]:
        widths = ", ".join(f"{name} has {len(table.genes):,}" for name, table in tables.items())
        raise InputError(
            f"the {what} of the {numbered[0]} have numbers and no names, so they cannot be matched ({widths}); "
            "name them, as in var_names"
        )
    spelt = {name: spelling(table.genes) for name, table in tables.items()}
    places = pd.concat(
        {
            name: pd.Series(range(len(keys)), keys).groupby(level=0, sort=False).first()
            for name, keys in spelt.items()
        },
        axis=1,
        join="inner",
    ).sort_values(next(iter(tables)))
    shortest = min(len(np.unique(keys)) for keys in spelt.values())
    if len(places) < max(min(_FEWEST_SHARED, shortest), _SMALLEST_SHARE * shortest):
        seen = "; ".join(f"{name} has {len(t.genes)}, such as {t.genes[0]}" for name, t in tables.items())
        raise InputError(f"only {len(places)} {what} match by name: {seen}")
    matrices = {name: table.counts[:, places[name].to_numpy()] for name, table in tables.items()}
    for matrix in matrices.values():
        matrix.sort_indices()
    return first[places.iloc[:, 0].to_numpy()], matrices
