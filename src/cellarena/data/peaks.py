"""The coordinates in peak names, and peaks that overlap."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from cellarena.data.cells import CountTable

_PEAK = r"^\s*(?P<chrom>.+?)[:_-](?P<start>\d{1,15})[:_-](?P<end>\d{1,15})\s*$"
# Sliding windows overlap along a whole chromosome, so a run of overlaps is cut into pieces.
_LONGEST_RUN = 10_000


def peak_intervals(names: np.ndarray) -> pd.DataFrame:
    """`chrom`, `start` and `end` of names like chr1:1-2, chr1-1-2 or chr1_1_2. Other names have no row."""
    found = pd.Series(names, dtype=object).str.extract(_PEAK).dropna()
    return found.astype({"start": np.int64, "end": np.int64}).assign(
        chrom=standard_chromosomes(found["chrom"])
    )


def standard_chromosomes(names: pd.Series) -> pd.Series:
    """UCSC writes chr1 and chrM where Ensembl writes 1 and MT."""
    spelling = {name: str(name).upper().removeprefix("CHR") for name in names.unique()}
    return names.map({name: "M" if short == "MT" else short for name, short in spelling.items()}).astype(
        object
    )


def standard_peak_names(names: np.ndarray) -> np.ndarray:
    """One spelling for each interval, to match peaks between files."""
    found, spelt = peak_intervals(names), names.astype(object)
    spelt[found.index] = [f"{chrom}:{start}-{end}" for chrom, start, end in found.itertuples(index=False)]
    return spelt.astype(str)


def on_merged_peaks(tables: Sequence[CountTable]) -> list[CountTable]:
    """Peaks that overlap, within a table or between tables, become one with their span as its name.

    Samples whose peaks were called apart then share their columns. Other peaks keep their names and order.
    """
    names = np.concatenate([table.genes for table in tables]).astype(object)
    found = peak_intervals(names).sort_values(["chrom", "start"])
    reach = found.groupby("chrom")["end"].cummax().groupby(found["chrom"]).shift()
    # Tiles that only touch may share a base, where the ends count as inside.
    run = (~(found["start"] + 1 < reach)).cumsum()
    piece = (found["start"] - found["start"].groupby(run).transform("min")) // _LONGEST_RUN
    merged = found.groupby([run, piece])
    start, end = merged["start"].transform("min"), merged["end"].transform("max")
    changed = ((found["start"] != start) | (found["end"] != end)).groupby([run, piece]).transform("any")
    if not changed.any():
        return list(tables)
    names[found.index[changed]] = [
        f"chr{chrom}:{first}-{last}"
        for chrom, first, last in zip(found["chrom"][changed], start[changed], end[changed], strict=True)
    ]
    parts = np.split(names, np.cumsum([len(table.genes) for table in tables])[:-1])
    return [_summed_by_name(table, own) for table, own in zip(tables, parts, strict=True)]


def _summed_by_name(table: CountTable, names: np.ndarray) -> CountTable:
    columns, distinct = pd.factorize(names)
    counts = table.counts @ csr_matrix((np.ones(len(names), np.float32), (np.arange(len(names)), columns)))
    counts.sort_indices()
    return replace(table, counts=counts, genes=distinct.astype(str), aliases=())
