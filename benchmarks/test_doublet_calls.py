"""Whether a detector's default calls can be trusted: on labelled captures, and where a threshold is easily misled."""

from cellarena.base.arrays import Bools
from cellarena.doublets import misleading
from cellarena.doublets.calls import default_calls
from cellarena.doublets.capture import Capture
from cellarena.doublets.datasets import open_capture
from cellarena.doublets.metrics import calibration, false_calls, of_calls
from cellarena.doublets.simulations import with_true_rate
from cellarena.imputation.datasets import open_tissue
from cellarena.plugins.method import Method
from cellarena.pytest_plugin.trial import Trial


def test_doublet_calls(trial: Trial, detector: Method) -> None:
    def calls(capture: Capture) -> Bools:
        return default_calls(trial.run(detector, capture), capture.given.expected_rate)

    kind, seed = trial.params["input"], trial.seed_for("input")
    source = trial.cached(open_tissue if "folder" in trial.params else open_capture, trial.dataset)
    if kind in ("loading rate", "true rate"):
        capture = with_true_rate(source) if kind == "true rate" else source
        found, truth = trial.run(detector, capture), capture.is_doublet
        trial.record(**of_calls(found, truth, capture.given.expected_rate), **calibration(found, truth))
    elif kind == "simulated ambient":
        crowded = trial.cached(misleading.with_ambient, source, misleading.ambient_sizes(source, seed), seed)
        after, before = calls(crowded)[: len(source.is_doublet)].sum(), calls(source).sum()
        trial.record(call_drift=abs(after - before) / max(before, trial.settings["fewest_calls"]))
    elif kind == "one type":
        trial.uses(source)
        types = misleading.large_types(source)[: trial.settings.get("most_types")]
        trial.record(**false_calls(calls(misleading.without_doublets(source.counts[own])) for own in types))
    elif kind == "simulated continuum":
        trial.record(
            **false_calls([calls(trial.cached(misleading.continuum, source, trial.params["cells"], seed))])
        )
    else:
        capture = trial.cached(misleading.heavily_loaded, source, trial.params["droplets"], seed)
        trial.record(share_error=abs(calls(capture).sum() / capture.is_doublet.sum() - 1))
