"""The HTML report in a real browser, on made-up records of every experiment."""

import itertools
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from cellarena.base.errors import InputError
from cellarena.report.history import histories
from cellarena.report.html.study import study_page
from cellarena.results.experiment import COSTS, study_experiments
from cellarena.results.record import Record
from cellarena.results.store import Results, read_folder

HOSTILE = '<img src=x onerror="document.title=1">$\\x$'
EXPERIMENTS = study_experiments()
VARIANT = {"depth": 10, "width": 32, "activation": "sigmoid", "weight_decay": 0.0, "dropout": 0.0}


def made_up(experiment, day=9):
    rng, profile = np.random.default_rng(0), next(p for p in experiment.profiles.values() if p.points())
    named = [
        own.get("metrics", [own.get("metric")])
        for own in (*experiment.figures, *experiment.tables, *experiment.criteria)
    ]
    metrics = {experiment.ranking.metric, *COSTS, *itertools.chain(*named)} - {None}
    methods = {"best": {}, "worse": {}, HOSTILE: {}, "broken": {}, "random": {}}
    for values in profile.variants_of("autoencoder"):
        own = {name: value for name, value in values.items() if value != VARIANT[name]}
        methods["autoencoder" + f"({','.join(f'{k}={v}' for k, v in own.items())})" * bool(own)] = (
            VARIANT | own
        )
    details = {"embedding": rng.random((20, 2)).tolist(), "doublets": [1], "curves": [[[0, 0], [1, 1]]]}
    for (place, (method, variant)), dataset, point, seed in itertools.product(
        enumerate(methods.items()), ["J293t-dm", HOSTILE, "third"], profile.points(), [0, 1]
    ):
        values = {
            name: 0.5 - 0.02 * place * experiment.sign(name) + rng.normal(0, 0.001)
            for name in sorted(metrics)
        }
        yield Record(
            experiment=experiment.name, dataset=dataset, method=method, variant=variant, params=point, seed=seed,
            status="failed" if method == "broken" else "passed", reason=f"raised {HOSTILE}", details=details,
            metrics={} if method == "broken" else values,
            role="control" if method == "random" else "method", finished=f"2027-01-0{day}T00:00:00+00:00",
            simulated=bool(experiment.simulation), profile="quick", commit="abc123",
        )  # fmt: skip


def results_of(names, **options):
    chosen = {name: EXPERIMENTS[name] for name in names}
    return Results(
        [record for experiment in chosen.values() for record in made_up(experiment, **options)], chosen
    )


@pytest.fixture(scope="module")
def opened(tmp_path_factory, chromium):
    """The page, and every request, error and message that it gave rise to."""
    from playwright.sync_api import sync_playwright

    path = tmp_path_factory.mktemp("page") / "report.html"
    results = results_of(EXPERIMENTS)
    # As in `quick`, where a slow rival runs in the headline only; and with a name that has published values.
    (slow, *_) = copies = [
        r for r in results.records if (r.experiment, r.method) == ("doublet_real", "worse")
    ]
    results.records.extend(replace(record, method="scdblfinder") for record in copies)
    results.records.append(
        replace(slow, method="solo", status="skipped", reason="needs scvi-tools", metrics={})
    )
    past = [results_of(["doublet_hvg"], day=day) for day in (1, 2)]
    path.write_text(study_page(results, past), encoding="utf-8")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page(offline=True)
        page.set_default_timeout(180_000)
        seen = []
        page.on("request", lambda request: seen.append(request.url))
        page.on("pageerror", lambda error: seen.append(error))
        page.on("console", lambda message: seen.append(message.text))
        page.goto(path.as_uri())
        yield page
        assert [event for event in seen if not str(event).startswith(("data:", "blob:"))] == [path.as_uri()]


@pytest.fixture
def page(opened):
    opened.set_viewport_size({"width": 1400, "height": 800})
    return opened


def test_it_opens_with_what_to_use(page):
    assert page.locator("h2").first.inner_text() == "What to use"
    cells = page.locator("#advice tbody tr").first.locator("td").all_inner_texts()
    assert cells[:3] == ["Find doublets", "best", "Clear lead, on 3 data sets"]
    assert "Some runs of broken failed" in page.locator("#advice .alarm").first.inner_text()
    assert (
        f"broken failed 6 of 6 cases: raised {HOSTILE}" in page.locator("#answer .alarm").first.inner_text()
    )
    assert (page.locator("img").count(), page.title()) == (0, "cellarena benchmark report")
    assert "abc123" in page.locator("#provenance").inner_text()


def test_every_figure_is_drawn_or_accounted_for(page):
    for name, experiment in EXPERIMENTS.items():
        drawn = page.locator(f"section[id^={name}] > figure").count()
        others = page.locator(f"section[id^={name}] > p", has_text="Not drawn").count()
        assert 0 < drawn == len(experiment.figures) - others, name
    assert page.locator("#answer figcaption", has_text="many criteria").count() == 3
    assert page.locator("#history > section > figure").count() == 1
    strokes = page.evaluate(
        "[...document.querySelectorAll('#detector [data-method=best] > path')].map(p => p.style.stroke)"
    )
    assert set(filter(None, strokes)) == {"rgb(0, 114, 178)"}


def test_headings_are_words_and_terms_are_explained_once(page):
    assert not [text for text in page.locator("h2, h3, nav a").all_text_contents() if "_" in text]
    terms = page.locator("#terms dt").all_inner_texts()
    assert [terms.count(term) for term in ("AUPRC", "NRMSE", "ARI", "Bridge", "The thesis")] == [1] * 5
    assert page.evaluate("[...document.links].every(link => document.getElementById(link.hash.slice(1)))")
    grid = page.locator("#imputation_grids figure").first
    assert {"autoencoder: NRMSE"} <= set(texts := grid.locator("svg text").all_text_contents())
    assert any(text.startswith("better ") for text in texts)
    ranking = page.locator("#doublet_real .table", has_text="95% interval").first.text_content()
    assert ("time (s)" in ranking, "Lower is better for" in ranking) == (True, True)


def test_a_caption_says_why_a_method_is_missing(page):
    later = page.locator("#doublet_hvg-simulated figcaption").first.inner_text()
    assert re.search(r"Not run: [^(]*scdblfinder[^(]*\(here the quick profile leaves out", later)
    assert later.count("Failed runs of broken are drawn as the worst value") == 1
    table = page.locator("#doublet_hvg-simulated .table", has_text="by doublet rate").text_content()
    assert "Failed runs of broken count as the worst value" in table
    for caption in page.locator("#doublet_real > figure figcaption").all_inner_texts():
        assert "Not shown: solo (skipped: needs scvi-tools)" in caption


def test_a_table_sorts(page):
    page.locator("#answer details").first.evaluate("details => details.open = true")
    table = page.locator("#answer table").first
    for reverse in (False, True):
        table.get_by_role("button", name="AUPRC").first.click()
        column = [float(text) for text in table.locator("td:nth-child(3)").all_inner_texts() if text != "-"]
        assert column == sorted(column, reverse=reverse) != column[::-1]


def test_a_saved_figure_stands_alone(page):
    def saved(figure):
        with page.expect_download() as download:
            figure.locator(".save").click()
        texts = ElementTree.parse(download.value.path()).getroot().itertext()
        return download.value.suggested_filename, " ".join(filter(str.strip, texts))

    name, text = saved(page.locator("#doublet_sweeps-simulated figure").first)
    assert name.startswith("doublet-sweeps-simulated-auprc")
    assert all(words in text for words in ("(simulated)", "Controls are grey and dashed", HOSTILE))
    _, text = saved(page.locator("#doublet_real figure", has_text="AUPRC by data set"))
    assert "scdblfinder and doubletdensity are from Germain" in text


@pytest.mark.parametrize(
    "name",
    [
        "#answer figure .row-name[data-method=worse] text",
        "#doublet_real figure:nth-of-type(2) .row-name[data-method=worse] text",
        "#answer td[data-method=worse]",
    ],
)
def test_pointing_at_a_name_picks_it_out_everywhere(page, name):
    def faded(selector):
        return page.locator(selector).first.evaluate("mark => mark.classList.contains('dimmed')")

    page.locator("#answer details").first.evaluate("details => details.open = true")
    page.locator(name).first.hover()
    for place in (
        "#answer figure",
        "#doublet_real figure:nth-of-type(2)",
        "#doublet_sweeps-simulated figure",
    ):
        assert [faded(f"{place} [data-method={method}]") for method in ("worse", "best")] == [False, True]
    assert page.locator("#answer tr.picked .name").first.inner_text() == "worse"
    page.wait_for_function("() => getComputedStyle(document.querySelector('#answer g.dimmed')).opacity < 0.2")
    page.mouse.move(1, 1)
    assert page.locator(".dimmed").count() == 0


def test_names_stay_in_view_on_a_phone(page):
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    for width in (1400, 375):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    scrolled_name = """async (name) => {
        name.scrollIntoView({block: "center"});
        const scroller = name.closest(".scrolls");
        scroller.scrollLeft = scroller.scrollWidth;
        await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
        const box = name.getBoundingClientRect();
        const onTop = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
        return [scroller.scrollLeft > 100, box.x >= 0, name.contains(onTop)];
    }"""
    for name in (
        "#answer td[data-method=worse]",
        "#doublet_real figure:nth-of-type(2) .row-name[data-method=cxds]",
    ):
        assert page.locator(name).first.evaluate(scrolled_name) == [True] * 3, name


def test_history_compares_like_with_like():
    def record(day, dataset="a", cached=False, speed=1):
        return Record(
            experiment="doublet_real", dataset=dataset, method="m", seed=0, status="passed", cached=cached,
            metrics={"auprc": day / 10 + (dataset == "b"), "seconds": 4.0 * speed}, finished=f"2027-01-0{day}",
            machine={"calibration_seconds": speed}, run=f"at {speed}",
        )  # fmt: skip

    runs = [[record(1, speed=3), record(1, "b")], [record(2, cached=True)], [record(4, "b")], [record(3)]]
    *past, current = (Results(records, {"doublet_real": EXPERIMENTS["doublet_real"]}) for records in runs)
    series = histories(current, past)["doublet_real", False]
    assert list(series["auprc"]["m"].values()) == [0.1, 0.2, 0.3]
    assert {when.day: value for when, value in series["seconds"]["m"].items()} == {1: 4, 3: 4}
    queued = replace(record(3), machine={"calibration_seconds": 1.0, "waited_seconds": 1.5})
    series = histories(replace(current, records=[queued]), past)["doublet_real", False]
    assert {when.day: value for when, value in series["seconds"]["m"].items()} == {1: 4, 3: 2.5}
    partly_reused = replace(current, records=[record(3), record(3, "b", cached=True)])
    series = histories(partly_reused, past)["doublet_real", False]
    assert {when.day: value for when, value in series["seconds"]["m"].items()} == {1: 4, 3: 4}


def test_a_slip_in_a_figure_is_named():
    results = results_of(["doublet_hvg"])
    for figure, message in (
        ({"kind": "pie"}, "unknown kind pie"),
        ({"kind": "bars", "metric": "x"}, "of the kind bars"),
    ):
        experiments = {"doublet_hvg": replace(EXPERIMENTS["doublet_hvg"], figures=[{"title": "t", **figure}])}
        with pytest.raises(InputError, match=message):
            study_page(replace(results, experiments=experiments))


def test_a_folder_of_the_first_release_opens_whole(tmp_path):
    """Its definitions have no figures, and its machines no calibration."""
    stored = {
        "format_version": 1, "experiment": "old", "dataset": "a", "method": "cxds", "variant": {}, "params": {},
        "seed": 0, "status": "passed", "reason": None, "metrics": {"auprc": 0.273, "seconds": 0.1}, "cached": False,
        "shared_by": 1, "simulated": False, "technique": None, "role": "method", "description": "", "citation": None,
        "reimplementation": True, "designed_on_dataset": False, "requires": [], "test": "t", "run": "r",
        "finished": "2027-01-01T04:43:00.000000+00:00", "profile": "quick", "threads": 1, "method_seed": 1,
        "data_hash": "d", "method_hash": "m", "protocol_hash": "p", "commit": None, "machine": {"cores": 2},
        "versions": {"cellarena": "0.1.0"}, "details": {},
    }  # fmt: skip
    (tmp_path / "a.json").write_text(json.dumps(stored))
    (tmp_path / "experiment.toml").write_text(
        'title = "old"\nkind = "detector"\nranking.metric = "auprc"\n'
        "profiles = { quick = { seeds = 1 }, nightly = { seeds = 1 }, paper = { seeds = 1 } }\n"
    )
    results = read_folder(tmp_path)
    assert json.loads(results.records[0].to_json()).items() >= stored.items()
    assert "cxds has a mean AUPRC of 0.273" in re.sub("<.*?>", "", study_page(results, [results]))
