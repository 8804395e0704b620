from dataclasses import replace

from cellarena.plugins.declare import Traits
from cellarena.report.board import Board
from cellarena.report.bounds import verdicts
from cellarena.results.experiment import Bound, Experiment, Ranking
from cellarena.results.record import Record

EXPERIMENT = Experiment("trial", "", "a trial", "detector", {}, Ranking("auprc"))


def record(method, value, dataset="a", seed=0, **fields):
    outcome = (
        {"status": value} if isinstance(value, str) else {"status": "passed", "metrics": {"auprc": value}}
    )
    return Record(experiment="trial", dataset=dataset, method=method, seed=seed, **outcome, **fields)


def judged(records, **bound):
    bound = Bound(**{"claim": "It works", "method": "m", "metric": "auprc", "at_least": 0.5} | bound)
    return list(verdicts(Board(replace(EXPERIMENT, bounds=[bound]), False, records)))


def test_a_bound_can_hold_the_worst_case_or_level():
    records = [
        record("m", value, seed=seed, params={"rate": rate})
        for rate, seed, value in [(1, 0, 0.9), (1, 1, 0.9), (2, 0, 0.8), (2, 1, 0.3)]
    ]
    (overall,), (by_rate,), (by_case,) = (judged(records, each=each) for each in (None, "rate", "case"))
    assert (overall.holds, by_rate.holds, by_case.holds) == (True, True, False)
    assert "at rate 2 is 0.55" in str(by_rate)
    assert "on a, rate 2, seed 1 is 0.3" in str(by_case)
    assert not judged(records, each="rate", at_least=0, at_most=0.8)[0].holds


def test_the_mark_for_design_data_takes_patterns_in_any_letter_case():
    traits = Traits(designed_on=["cline-ch*", "J293t-dm"])
    names = ["cline-ch", "Cline-CH-sub", "j293t-dm", "J293t-dm2", "pbmc-ch"]
    assert [name for name in names if traits.was_designed_on(name)] == names[:3]
