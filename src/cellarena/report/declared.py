"""The tables and figures that an experiment's TOML declares."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from cellarena.base.errors import InputError
from cellarena.report import tables
from cellarena.report.board import Board, joined_inputs
from cellarena.report.table import Table, directions, listed


def declared_tables(board: Board) -> Iterator[Table]:
    for declaration in board.experiment.tables:
        make, part, options = resolved(board, "tables", declaration)
        title = f"{board.title}: {declaration['title']}"
        metrics = options.get("metrics", [options.get("metric", "")])
        notes = directions(board.experiment, filter(part.measured, metrics))
        if failed := sorted({method for metric in metrics for method in part.failed(metric)}):
            notes.append(f"Failed runs of {listed(failed)} count as the worst value.")
        for table in make(part, title, **options):
            if table.rows:
                # Tests and spreads are about a metric without being its values.
                own = notes if declaration["kind"] in ("means", "variants", "efficiency") else []
                yield replace(table, notes=[*own, *table.notes])


def resolved(
    board: Board, family: str, declaration: Mapping[str, Any]
) -> tuple[Callable[..., Any], Board, dict[str, Any]]:
    """The function that makes it, the records that it is about, and its own options."""
    options = {
        key: value for key, value in declaration.items() if key not in ("kind", "title", "caption", "where")
    }
    kind, where = str(declaration.get("kind")), f"{board.experiment.name}: one of its [[{family}]]"
    make = _maker(family, kind)
    if "title" not in declaration or make is None:
        raise InputError(f"{where} lacks a title, or has the unknown kind {kind}")
    try:
        inspect.signature(make).bind(board, None, **options)
    except TypeError as error:
        raise InputError(f"{where}, of the kind {kind}: {error}") from None
    return make, joined_inputs(board).where(declaration.get("where")), options


def _maker(family: str, kind: str) -> Callable[..., Any] | None:
    """A table's kind is a function of `tables`, and a figure's a module of `figures`."""
    if family == "tables":
        function = getattr(tables, kind, None)
        return function if getattr(function, "__module__", None) == tables.__name__ else None
    name = f"cellarena.report.figures.{kind}"
    return import_module(name).panels if kind.isidentifier() and find_spec(name) else None
