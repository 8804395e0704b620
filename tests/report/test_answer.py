"""What a run says first: in the terminal, in the advice, in the summary figure and on the leaderboard page."""

import re
from dataclasses import replace

import pytest
from matplotlib.text import Text
from typer.testing import CliRunner

from cellarena.cli.main import app
from cellarena.report.advice import advice, advice_table
from cellarena.report.board import boards_by_task
from cellarena.report.criteria import criteria
from cellarena.report.drawing.marks import CUT_INTERVAL
from cellarena.report.drawing.panel import house_style
from cellarena.report.figures import heatmap
from cellarena.report.leaderboard import leaderboard
from cellarena.report.markdown import leaderboard_page
from cellarena.report.plates import task_figures
from cellarena.report.terminal import render
from cellarena.results.experiment import study_experiments
from cellarena.results.record import Record
from cellarena.results.store import Results, write_definition, write_record

EXPERIMENTS = study_experiments()
CONTROLS = ("no_imputation", "contaminated", "type_means", "random", "oracle")


def records(name, means, *, step=0.01, **fields):
    """Each method has its mean of the ranking metric on five sets; `None` is a failure."""
    ranking = EXPERIMENTS[name].ranking
    return [
        Record(
            experiment=name, dataset=f"set{index}", method=method, seed=0, reason="raised Oops", profile="quick",
            params={**ranking.where, **({ranking.apart: False} if ranking.apart else {})},
            status="failed" if value is None else "passed", role="control" if method in CONTROLS else "method",
            metrics={} if value is None else {ranking.metric: value + step * (index - 2)}, **fields,
        )
        for method, value in means.items()
        for index in range(5)
    ]  # fmt: skip


def results(*groups):
    found = [record for group in groups for record in group]
    return Results(found, {record.experiment: EXPERIMENTS[record.experiment] for record in found})


IMPUTERS = results(
    records("imputation_accuracy", {"filler": 0.3, "gentle": 0.9, "no_imputation": 1.1}),
    records("imputation_molecular", {"filler": 0.3, "gentle": 0.1, "no_imputation": 0.2}),
    records(
        "imputation_clustering", {"filler": 0.3, "gentle": 0.65, "no_imputation": 0.6, "type_means": 0.9}
    ),
    records("imputation_de", {"filler": 0.4, "gentle": 0.5, "no_imputation": 0.6}),
)


@pytest.mark.parametrize("has_purposes", [True, False], ids=["today", "as 0.2.0 stored it"])
def test_the_advice_names_harm_and_advises_nothing_where_that_is_better(has_purposes):
    stored = {
        name: own if has_purposes else replace(own, purpose="") for name, own in IMPUTERS.experiments.items()
    }
    boards = boards_by_task(replace(IMPUTERS, experiments=stored))["imputer"]
    found = {own.board.experiment.name.removeprefix("imputation_"): own for own in advice(boards)}
    assert [found[name].choice for name in ("accuracy", "molecular", "clustering", "de")] == [
        "filler", "gentle", "gentle", "no method: leave the data as they are",
    ]  # fmt: skip
    assert "(ARI 0.300 against 0.600)" in found["accuracy"].warning
    assert ("ARI" in found["molecular"].warning, found["de"].warning) == (False, "")


@pytest.mark.parametrize(("sets", "use"), [(5, "a (for this alone)"), (1, "a")])
def test_harm_in_one_run_is_named_but_changes_no_advice(sets, use):
    harmed = records("doublet_hvg", {"a": 0.5, "contaminated": 0.8})
    found = results(records("doublet_real", {"a": 0.7, "b": 0.5}), harmed[:sets], harmed[5 : 5 + sets])
    _, choice, _, why = advice_table("", boards_by_task(found)["detector"]).rows[0]
    assert (choice, "Beware: a does worse" in why, "in one run only" in why) == (use, True, sets == 1)


def test_a_warning_names_the_tied_rivals_that_were_tried_and_do_no_harm():
    means = {"harsh": 0.1, "gentle": 0.1001, "rough": 0.1002, "untried": 0.1003}
    tied = [
        replace(own, metrics={"deviance": own.metrics["deviance"] + 0.02 * ((index + index // 5) % 5)})
        for index, own in enumerate(records("imputation_molecular", means))
    ]
    found = results(
        tied, records("imputation_de", {"harsh": 0.3, "gentle": 0.6, "rough": 0.3, "no_imputation": 0.6})
    )
    own = next(advice(boards_by_task(found)["imputer"]))
    assert "barely ahead of the next" in own.verdict
    assert own.warning.endswith("No such harm shows with gentle, which cannot be told from it here.")


def test_equal_methods_are_no_clear_lead():
    (found,) = advice(boards_by_task(results(records("doublet_real", {"a": 0.5, "b": 0.5})))["detector"])
    assert (found.choice, found.certainty) == ("a or b", "best mean, but a tie, on 5 data sets")


def test_the_summary_rings_doing_nothing_but_never_the_truth():
    columns = {column.title: column for column in criteria(boards_by_task(IMPUTERS)["imputer"])}
    assert (columns["DE genes"].best, columns["clustering"].best) == ({"no_imputation"}, {"gentle"})
    assert "type_means" in columns["clustering"].cases


@pytest.mark.parametrize(("step", "is_cut"), [(0.01, False), (0.14, True)])
def test_a_cut_interval_is_marked(step, is_cut):
    (task,) = task_figures(results(records("doublet_real", {"a": 0.7, "b": 0.5}, step=step)))
    with house_style():
        plate = task.ranking(task.boards[0], task.boards[0])
    arrowheads = [
        line for line in plate.panels[0].figure.axes[0].lines if line.get_markerfacecolor() == "none"
    ]
    assert (CUT_INTERVAL in plate.caption, [line.get_xdata()[0] for line in arrowheads]) == (
        is_cut,
        [1] * is_cut,
    )


def test_a_caution_stands_beside_its_method_and_equal_winners_name_their_ties():
    noisy = records("doublet_clustering", {"close": 1.1, "contaminated": 1.3}, step=-0.5)
    (task,) = boards_by_task(
        results(
            records("doublet_clustering", {"a": 1, "b": 1}, step=0.5),
            noisy,
            records("doublet_hvg", {"a": 0.3, "contaminated": 0.8}),
        )
    ).values()
    _, use, _, why = next(row for row in advice_table("", task).rows if "clustering" in row[0])
    assert use == "a (for this alone), b or no method"
    assert "They cannot be told from close." in why


def test_a_ranking_has_no_empty_column_and_no_negative_count():
    trees = records("doublet_trajectory", {"a": 1, "b": 2}, step=0.5)
    genes = [replace(own, params={"shape": "other"}, metrics={"tscan_recall": 1.0}) for own in trees]
    ((board,),) = boards_by_task(results(trees, genes)).values()
    table = leaderboard(board)
    assert not [heading for heading in table.header if "recall" in heading]
    assert table.rows[0][3].startswith("0.000 to ")


def test_a_lone_method_is_drawn_on_the_scale_of_its_controls():
    (task,) = task_figures(results(records("doublet_real", {"oracle": 1, "a": 0.5, "random": 0.1}, step=0)))
    with house_style():
        (panel,) = task.ranking(task.boards[0], task.boards[0]).panels
    low, high = panel.figure.axes[0].get_xlim()
    assert low < 0.1 < 1 < high


def test_a_lone_method_is_coloured_on_the_scale_of_its_controls():
    (task,) = task_figures(results(records("doublet_real", {"oracle": 1, "a": 0.5, "random": 0.1}, step=0)))
    with house_style():
        panel = next(heatmap.panels(task.boards[0], task.palette, metric="auprc"))
    words = [text.get_text() for text in panel.figure.findobj(Text)]
    assert {"worse 0.100", "1.000 better"} <= set(words)


def test_a_whole_run_ends_with_one_screen():
    means = {f"method_{number}": 0.3 + number / 50 for number in range(12)}
    whole = results(
        *(records(name, means) for name in EXPERIMENTS),
        records("doublet_hvg", {"fragile": None}),
        records("doublet_real", {"dead": None}),
        records("doublet_stability", {"oracle": 0.5}),
    )
    text = render(whole)
    assert len(text.splitlines()) <= 50
    assert max(map(len, text.splitlines())) <= 120
    assert all(f"({name}, real data)" in text for name, own in EXPERIMENTS.items() if own.headline)
    assert re.search(r"13 +dead +failed", text)
    assert "fragile failed 5 of 5 cases, in doublet_hvg: raised Oops" in text
    assert "doublet_stability: Sanity bound broken. The oracle is perfect" in text
    named = render(whole, keyword="doublet_hvg and not seed1")
    assert ("doublet_hvg, real data" in named, "doublet_de," in named, "doublet_hvg, " in text) == (
        True,
        False,
        False,
    )
    two = results(records("doublet_real", means), records("doublet_hvg", means))
    assert ["doublet_hvg, real data: " in render(two, all_tables=asked) for asked in (False, True)] == [
        False,
        True,
    ]


def test_a_lead_is_over_the_strongest_rival_at_its_best():
    found = records("doublet_real", {"sieve": 0.6, "plain": 0.52, "informed": 0.5})
    told = [
        replace(own, metrics=own.metrics | {"auprc_true_rate": own.metrics["auprc"] + 0.05})
        if own.method != "plain"
        else own
        for own in found
    ]
    row = "| sieve | 0.600 | informed (AUPRC with the true rate) | 0.550 | 0.050 (9.1%) | 5 of 5 data sets | yes |"
    assert row in leaderboard_page(results(told))


def test_the_command_writes_the_leaderboard(tmp_path):
    for record in records(
        "imputation_accuracy", {"lowrank": 0.3, "autoencoder": 0.4, "<b>|x": 0.35}, commit="abc123"
    ):
        write_definition(tmp_path / "run", EXPERIMENTS[record.experiment])
        write_record(tmp_path / "run", record)
    command = ["report", str(tmp_path / "run")]
    assert CliRunner().invoke(app, [*command, "--markdown", str(tmp_path / "page.md")]).exit_code == 0
    page = (tmp_path / "page.md").read_text(encoding="utf-8")
    assert r"| lowrank | 0.300 | \<b\>\|x | 0.350 |" in page
    assert "| lowrank | 0.300 | autoencoder | 0.400 | 0.100 (25.0%) |" in page
    assert all(
        words in page for words in ("| commit | abc123 |", "set0, set1", "| profile | quick |", "**NRMSE.**")
    )
    assert "choose from imputation_accuracy" in str(
        CliRunner().invoke(app, [*command, "-k", "nope"]).exception
    )
