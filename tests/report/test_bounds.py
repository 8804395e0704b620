from dataclasses import replace
from xml.etree import ElementTree

import pytest

from cellarena.base.errors import InputError
from cellarena.plugins.declare import Traits
from cellarena.report.board import Board
from cellarena.report.bounds import check_names, verdicts
from cellarena.report.html.study import study_page
from cellarena.report.terminal import render
from cellarena.results.experiment import Bound, Experiment, Profile, Ranking
from cellarena.results.record import Record
from cellarena.results.store import Results

PROFILES = {"quick": Profile(1), "paper": Profile(1, grid=[{"rate": [1, 2]}])}
EXPERIMENT = Experiment(
    "trial", "", "a trial", "detector", PROFILES, Ranking("auprc", beside=["f1"]), leave_out=["tiny"]
)


def record(method, value, dataset="a", seed=0, **fields):
    outcome = (
        {"status": value} if isinstance(value, str) else {"status": "passed", "metrics": {"auprc": value}}
    )
    return Record(experiment="trial", dataset=dataset, method=method, seed=seed, **outcome, **fields)


def bounded(**bound):
    fields = {"claim": "It works", "method": "m", "metric": "auprc", "at_least": 0.5} | bound
    return replace(EXPERIMENT, bounds=[Bound(**fields)])


def judged(records, **bound):
    return list(verdicts(Board(bounded(**bound), False, records)))


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ({"method": "n"}, "unknown method 'n'; choose from cited, m, random"),
        ({"over": "randm"}, "unknown method 'randm'"),
        ({"over": "cited"}, "unknown method 'cited'"),
        ({"exempt": ["M"]}, "unknown method 'M'"),
        ({"where": {"rat": 1}}, "unknown parameter 'rat'; choose from dataset, rate"),
        ({"where": {"rate": 3}}, "unknown rate 3; choose from 1, 2"),
        ({"each": "cases"}, "unknown parameter 'cases'"),
    ],
)
def test_a_misspelt_name_is_refused(slip, message):
    check_names(bounded(over="random", where={"rate": 2, "dataset": "a"}, each="case"), ["m", "random"])
    with pytest.raises(InputError, match=f"trial: the bound 'It works' names the {message}"):
        check_names(bounded(**slip), ["m", "random"])


@pytest.mark.parametrize("method", ["m", "cited", "too_slow_for_this_profile"])
def test_a_misspelt_metric_fails(method):
    (verdict,) = judged([record("m", 0.9)], method=method, metric="aucpr")
    assert (verdict.status, verdict.reason) == (
        "failed",
        "no run recorded the metric 'aucpr'; choose from auprc",
    )


@pytest.mark.parametrize(
    ("first", "bound", "reason"),
    [
        (record("m", 0.9), {"over": "random"}, "random did not run"),
        (record("m", 0.9), {"method": "cited"}, "no method with a citation ran"),
        (record("m", 0.9), {"where": {"rate": 2}}, "no case has rate 2"),
        (record("m", 0.9), {"min_datasets": 3}, "it needs 3 data sets, and has 1 for m"),
        (record("m", 0.9), {"metric": "f1"}, "m has no f1"),
        (record("m", 0.9), {"exempt": ["m"]}, "m is exempt"),
        (record("m", 0.0), {"over": "m", "relative": True}, "it takes a share of m's auprc, which is 0"),
        (record("m", 0.9, "tiny"), {}, "bounds leave out tiny"),
        (record("m", "skipped", reason="needs torch"), {}, "m skipped: needs torch"),
    ],
)
def test_a_bound_that_is_not_judged_says_why(first, bound, reason):
    (verdict,) = judged([first], **bound)
    assert (verdict.status, verdict.reason) == ("skipped", reason)
    assert f"not judged. It works: {reason}" in render(Results([first], {"trial": bounded(**bound)}))


def test_the_page_shows_a_bound_that_is_not_judged():
    page = study_page(Results([record("m", 0.9)], {"trial": bounded(over="random")}))
    assert ": 1 not judged." in page
    assert "not judged. It works: random did not run" in page


def test_a_run_shows_unjudged_bounds_as_skips_and_fails_if_its_named_method_never_ran(workspace):
    plugin = workspace.write(
        "absent.py",
        """
        from cellarena import detector
        @detector(requires=["no_such_package"])
        def absent(counts, *, seed):
            return counts.sum(axis=1)
        """,
    )
    run = workspace.bench("--plugin", plugin, "--method=absent", "--dataset=a", "--junitxml=junit.xml")
    assert (run.returncode, "1 failed" in run.stdout) == (1, True), run.stdout
    assert "--method absent was skipped everywhere: needs no_such_package" in run.stdout
    skips = ElementTree.parse(workspace.folder / "junit.xml").iter("skipped")
    assert any("needs 3 data sets, and has 1 for random" in skip.get("message") for skip in skips)


def test_a_bound_can_hold_the_worst_case_or_level():
    records = [
        record("m", value, seed=seed, params={"rate": rate})
        for rate, seed, value in [(1, 0, 0.9), (1, 1, 0.9), (2, 0, 0.8), (2, 1, 0.3)]
    ]
    (overall,), (by_rate,), (by_case,) = (judged(records, each=each) for each in (None, "rate", "case"))
    assert (overall.status, by_rate.status, by_case.status) == ("passed", "passed", "failed")
    assert "at rate 2 is 0.55" in str(by_rate)
    assert "on a, rate 2, seed 1 is 0.3" in str(by_case)
    assert judged(records, each="rate", at_least=0, at_most=0.8)[0].status == "failed"


@pytest.mark.parametrize("size", [0.001, 1, 1000])
def test_a_relative_bound_does_not_depend_on_the_size_of_the_values(size):
    records = [
        record("m", 3 * size),
        record("other", 2 * size),
        record("m", 1.1, "b"),
        record("other", 1, "b"),
    ]
    (held,), (broken,) = (judged(records, over="other", relative=True, at_least=own) for own in (0.29, 0.31))
    assert (held.status, broken.status) == ("passed", "failed")
    assert broken.reason.endswith("as a share of the latter, is 0.3, and must be at least 0.31")
    with pytest.raises(TypeError, match="needs over"):
        bounded(relative=True)


def test_the_mark_for_design_data_takes_patterns_in_any_letter_case():
    traits = Traits(designed_on=["cline-ch*", "J293t-dm"])
    names = ["cline-ch", "Cline-CH-sub", "j293t-dm", "J293t-dm2", "pbmc-ch"]
    assert [name for name in names if traits.was_designed_on(name)] == names[:3]
