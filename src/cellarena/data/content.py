"""What every reader is asked, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

Features = Literal["genes", "activity", "peaks"]

RAW = ".raw"


@dataclass(frozen=True)
class Request:
    layer: str | None = None
    features: Features = "genes"
    cells_in: Literal["rows", "columns"] | None = None
    """For tables and plain matrices; None leaves it to their names."""
    columns: tuple[str, ...] = ()
    """Further names of a table's columns that describe the cells, even where they hold numbers."""
    layer_is_optional: bool = False
    """Whether the main matrix stands in where there is no such layer."""
    needs_sizes: bool = False
    """Whether the cells' totals must be as they were counted. They show doublets, and do not change a cell's type."""


@dataclass(frozen=True, eq=False)
class Content:
    """A file's cells, as in an AnnData. Matrices are cells × features, in memory or `Stored`."""

    obs: pd.DataFrame
    var: pd.DataFrame
    matrix: Any
    layers: Mapping[str, Any] = field(default_factory=dict)
    raw: tuple[Any, pd.DataFrame] | None = None
    obsm: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    anndata: Any = None
    """The AnnData that it came from, which may hold more."""

    @classmethod
    def of(cls, data: Any) -> "Content":
        """From an AnnData, without a copy."""
        layers = {name: data.layers[name] for name in data.layers if name is not None}
        raw = None if data.raw is None else (data.raw.X, data.raw.var)
        return cls(data.obs, data.var, data.X, layers, raw, anndata=data)


def named_frame(names: Any, count: int, columns: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """Rows without names are numbered, as anndata does."""
    index = pd.Index(np.asarray(range(count) if names is None else names).astype(str), dtype=object)
    if len(index) != count:
        raise ValueError(f"it has {len(index):,} names for {count:,} rows or columns of its matrix")
    return pd.DataFrame(columns, index=index)


def with_own_index(frame: pd.DataFrame) -> pd.DataFrame:
    """SeuratDisk leaves the names in a column `_index`, which anndata reserves and refuses to write."""
    if "_index" not in frame:
        return frame
    names, index = frame["_index"].astype(str).to_numpy(object), frame.index.astype(str)
    if index.str.isdigit().all() or (index == names).all():
        return frame.drop(columns="_index").set_axis(pd.Index(names, dtype=object))
    return frame.rename(columns={"_index": "original_index"})
