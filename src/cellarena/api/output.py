"""Write an outcome as `.csv` or `.h5ad`, so that an existing file is replaced whole or not at all."""

import json
import os
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pandas as pd

from cellarena.api.h5ad import write_h5ad
from cellarena.api.outcome import Outcome
from cellarena.base.errors import InputError
from cellarena.base.files import check_replaceable, replacing
from cellarena.base.text import spreadsheet_text
from cellarena.data.cells import check_unchanged, unchanged
from cellarena.numerics.threads import spans

_CSV_VALUES_AT_A_TIME = 1 << 20


def check_targets(output: Path, report: Path | None, query: Path, others: Iterable[Path | None] = ()) -> None:
    """Before any work. An `.h5ad` may be its own output, since all that it holds is kept."""
    if output.suffix.lower() not in (".csv", ".h5ad"):
        raise InputError(f"the output {output} must end in .csv or .h5ad")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report {report} must end in .html")
    replaceable = query.suffix.lower() == output.suffix.lower() == ".h5ad"
    inputs = [path for path in (*others, None if replaceable else query) if path and path.exists()]
    for target in filter(None, (output, report)):
        if target.exists() and any(target.samefile(path) for path in inputs):
            raise InputError(f"{target} is an input, and would be lost; choose another output")
        nearest = next(folder for folder in target.resolve().parents if folder.exists())
        if target.is_dir() or not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"{target} cannot be written: it is a folder, or lies in no writable one")
        check_replaceable(target)
    if output.suffix.lower() == ".csv":
        check_replaceable(_settings_file(output))


def write_output(outcome: Outcome, output: Path, source: Path) -> None:
    """A CSV file has no place for the settings, so they go beside it, in `NAME.csv.json`."""
    files = outcome.cells.files
    with ExitStack() as stack:  # unwinds backwards, so the settings appear only once the result has
        if output.suffix.lower() == ".csv":
            summary = json.loads(outcome.summary.to_json(orient="records"))
            described = {**outcome.stored, "summary": summary, "notes": outcome.notes}
            beside = stack.enter_context(replacing(_settings_file(output), like=output))
            beside.write_text(json.dumps(described, indent=2) + "\n", encoding="utf-8")
        with replacing(output, check=partial(check_unchanged, files)) as scratch, unchanged(files):
            if output.suffix.lower() == ".h5ad":
                write_h5ad(outcome, scratch, source)
            else:
                _write_csv(outcome.table, scratch)


def _settings_file(output: Path) -> Path:
    return output.with_name(f"{output.name}.json")


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    table = table.rename(index=_text, columns=_text)
    for name in table.select_dtypes("category"):
        table[name] = table[name].map(_text, na_action="ignore")
    with path.open("w", newline="", encoding="utf-8") as file:
        for rows in spans(len(table), _CSV_VALUES_AT_A_TIME // table.shape[1]):
            table.iloc[rows].to_csv(file, index_label="barcode", header=rows.start == 0)


def _text(name: object) -> str:
    return spreadsheet_text(str(name))
