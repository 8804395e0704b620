"""What a method found in a user's data, and how it joins an AnnData."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cellarena.base.errors import InputError
from cellarena.base.process import without_warnings
from cellarena.data.cells import Cells, check_unchanged
from cellarena.report.table import Table

IMPUTED = "imputed"

_log = logging.getLogger("cellarena")


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome:
    command: str
    cells: Cells
    columns: pd.DataFrame
    """One row for each of the input's cells."""
    layer: np.ndarray | None = None
    """Imputed values, with the shape of the input's main matrix."""
    stored: dict[str, Any]
    summary: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def key(self) -> str:
        """Its place in `uns`."""
        return f"cellarena_{self.command}"

    @property
    def described(self) -> dict[str, Any]:
        return {**self.stored, "summary": self.summary, "notes": np.array(self.all_notes, object)}

    @cached_property
    def all_notes(self) -> tuple[str, ...]:
        """With one on what of the input the result would replace."""
        taken = [f"the column {name}" for name in self.columns if name in self.cells.obs]
        taken += [f"the layer {IMPUTED}"] * (self.layer is not None and IMPUTED in self.cells.content.layers)
        note = f"The input already has {' and '.join(taken)}; in an .h5ad or AnnData the old values are overwritten."
        return (*self.notes, *[note] * bool(taken))

    @property
    def table(self) -> pd.DataFrame:
        """The result as a CSV file and the Python functions give it."""
        if self.layer is None:
            return self.columns
        return pd.DataFrame(self.layer, self.cells.obs.index, self.cells.content.var.index, copy=False)

    def summary_table(self) -> Table:
        rows = self.summary.astype(object).where(self.summary.notna(), None).to_numpy().tolist()
        title = f"{self.stored['method']} on {self.cells.selection.origin}"
        return Table(title, [str(name).replace("_", " ") for name in self.summary], rows, self.all_notes)

    def add_to(self, data: Any) -> None:
        described = self.described  # before the columns join
        with without_warnings():  # a view becomes a copy, and names may repeat
            for name, values in self.columns.items():
                data.obs[name] = values.array
            if self.layer is not None:
                data.layers[IMPUTED] = self.layer
            data.uns[self.key] = described

    def delivered(self, given: Any) -> pd.DataFrame:
        """For the Python functions: log the notes, add to `given` if it is an AnnData, and return the table."""
        check_unchanged(self.cells.files)
        if self.cells.content.anndata is given and not given.obs_names.equals(self.columns.index):
            raise InputError("the AnnData's cells changed while cellarena was at work, so nothing was added")
        for note in self.all_notes:
            _log.warning(note)
        if self.cells.content.anndata is given:
            if given.isbacked and given.is_view:
                _log.warning("A view of a backed AnnData cannot be added to, so the result is only returned.")
            else:
                self.add_to(given)
        table = self.table
        table.attrs = {**self.stored, "notes": list(self.all_notes)}
        return table
