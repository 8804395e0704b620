"""One night's bookkeeping: judge a run against the baseline, add it to the history, and write its report."""

import os
import shutil
from pathlib import Path

import typer

from cellarena.base.files import write_text
from cellarena.report.board import boards
from cellarena.report.bounds import verdicts
from cellarena.report.html.study import study_page
from cellarena.report.markdown import markdown_table
from cellarena.report.regression.findings import compare
from cellarena.report.regression.verdict import comparison_tables
from cellarena.report.table import Table
from cellarena.results.store import read_folder, read_history


def main(
    results: Path, history: Path, page: Path = Path("report.html"), keep: int = 30, accept: bool = False
) -> None:
    """The baseline moves only for a reason, so an alarm repeats until it is dealt with, and small losses add up."""
    found, pointer = read_folder(results), history / "BASELINE"
    broken = [
        [str(verdict)] for board in boards(found) for verdict in verdicts(board) if verdict.status == "failed"
    ]
    tables = [Table("Broken sanity bounds", ["bound"], broken)] * bool(broken)
    is_clean, has_news = not broken, True
    if pointer.exists() and not accept:
        comparison = compare(read_folder(history / pointer.read_text().strip()), found)
        tables += comparison_tables(comparison)
        is_clean, has_news = (
            is_clean and not comparison.regressions,
            bool(comparison.findings or comparison.new),
        )

    tonight = history / max(record.finished for record in found.records)[:19].replace(":", "")
    shutil.copytree(results, tonight, dirs_exist_ok=True)
    if accept or (is_clean and has_news) or not pointer.exists():
        write_text(pointer, f"{tonight.name}\n")
        tables.append(Table("This run is now the baseline", [], []))
    for run in sorted(history.glob("????-??-??T??????"))[:-keep]:
        if run.name != pointer.read_text().strip():
            shutil.rmtree(run)

    print(summary := "\n".join(map(markdown_table, tables)))
    if job_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        Path(job_summary).write_text(summary, encoding="utf-8")
    write_text(page, study_page(found, read_history(history)))
    raise typer.Exit(0 if is_clean else 1)


if __name__ == "__main__":
    typer.run(main)
