"""`annotate` on ATAC as users have it: fragments, other tools' files, and more cells than fit in memory."""

import os
import re
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from cellarena import InputError, MethodFailed, annotate
from cellarena.api.annotate import Options, transfer_labels
from cellarena.api.annotate_inputs import AnnotationInputs
from cellarena.api.label_page import label_page
from cellarena.api.settings import Settings

PLUGIN = """
import os, signal, time
from pathlib import Path
import psutil
from cellarena import annotator
from cellarena.annotators.relay import _learn

def learn(given, *, seed, victim=0, broken=False):
    answer, label = _learn(given, seed=seed)
    def others(query):
        parents, mark = {own.pid for own in psutil.Process().parents()}, Path(__file__).with_name("killed")
        if victim in parents and not mark.exists():
            mark.touch()
            os.kill(victim, signal.SIGKILL)
            os._exit(1)
        time.sleep(0.5 * (victim and not mark.exists()))
        return label(query)[1:] if broken else label(query)
    return answer, others

@annotator(uses=["activity", "peaks"], in_blocks=learn)
def mortal(given, *, seed, victim=0, broken=False):
    "relay, but a worker dies in its first block."
    return _learn(given, seed=seed)[0]
"""


def accuracy(found, query):
    return np.mean(found["predicted_label"].astype(str) == query.obs["cell_type"].astype(str))


@pytest.fixture
def label(atac_run):
    def run(reference=atac_run.reference, **inputs):
        copies = {name: own.copy() if hasattr(own, "obs") else own for name, own in inputs.items()}
        return annotate(reference, "cell_type", **copies)

    return run


def assert_same_labels(found, expected):
    """Under pandas 3 an AnnData's barcodes have the type `str`, and those read from a file `object`."""
    pd.testing.assert_frame_equal(found, expected, check_index_type=False)


@pytest.mark.parametrize("bridge", [False, True])
def test_fragments_give_the_labels_of_their_matrices(atac_run, label, bridge):
    others = atac_run.bridge if bridge else {}
    expected = label(activity=atac_run.activity, peaks=atac_run.peaks, **others)
    found = label(fragments=atac_run.outs, gene_models=atac_run.gtf, **others)
    assert_same_labels(found, expected)
    assert accuracy(found, atac_run.peaks) > 0.9


def test_listed_cells_are_counted_on_the_bridges_peaks(atac_run, label):
    cells = atac_run.peaks.obs_names[::-2]
    found = label(fragments=atac_run.outs / "fragments.tsv.gz", cells=list(cells), **atac_run.bridge)
    assert_same_labels(found, label(peaks=atac_run.peaks[cells], **atac_run.bridge))


@pytest.mark.parametrize("source", ["fragments", "peaks"])
@pytest.mark.parametrize("shift", [-30_000, 2_000_000])
def test_gene_models_of_another_build_are_refused(atac_run, label, tmp_path, source, shift):
    moved = atac_run.write_gtf(tmp_path / "moved.gtf.gz", shift)
    with pytest.raises(InputError, match=r"another genome build.* kb on chromosome"):
        label(**{source: atac_run.outs}, gene_models=moved, **atac_run.bridge)


def test_ensembl_ids_match_whatever_their_versions_and_against_a_gtf(atac_run, label):
    reference, activity = atac_run.reference.copy(), atac_run.activity.copy()
    reference.var_names = [f"ENSG{n:011}" for n in range(400)]
    activity.var_names = [f"ENSG{n:011}.{n % 12}" for n in range(400)]
    pd.testing.assert_frame_equal(label(reference, activity=activity), label(activity=atac_run.activity))
    reference.var_names += ".1"
    for source in ("fragments", "peaks"):
        inputs = {source: atac_run.outs, "gene_models": atac_run.gtf}
        pd.testing.assert_frame_equal(label(reference, **inputs), label(**inputs))


def test_each_input_names_its_own_layer(atac_run, label, workspace):
    reference, activity = atac_run.reference.copy(), atac_run.activity.copy()
    reference.raw, activity.layers["counts"] = reference.copy(), activity.X.copy()
    reference.X, activity.X = reference.X.log1p(), activity.X.log1p()
    reference.layers["counts"] = reference.X
    expected = label(activity=atac_run.activity)
    found = label(reference, activity=activity, layer={"reference": ".raw", "activity": "counts"})
    pd.testing.assert_frame_equal(found, expected)
    with pytest.raises(InputError, match="the activity: there is no layer 'raw_counts'"):
        label(activity=activity, layer={"activity": "raw_counts"})
    with pytest.raises(InputError, match="names the input 'query'; the inputs are reference, activity"):
        label(activity=activity, layer={"query": "counts"})
    reference.write_h5ad(workspace.folder / "rna.h5ad"), activity.write_h5ad(workspace.folder / "atac.h5ad")
    command = "annotate --reference rna.h5ad --activity atac.h5ad --label-key cell_type -o out.csv"
    run = workspace.run(*command.split(), "--layer", "reference=.raw", "--layer", "counts")
    assert run.returncode == 0, run.stdout
    np.testing.assert_allclose(
        pd.read_csv(workspace.folder / "out.csv")["prediction_score"], expected["prediction_score"]
    )


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "as ArchR"])
def test_activity_normalised_to_one_total_is_accepted_but_not_its_logarithm(atac_run, label, weighted):
    activity, rng = atac_run.activity.copy(), np.random.default_rng(0)
    values = activity.X.toarray()
    if weighted:  # by the distance to the gene, and by the gene's size
        values = values * rng.uniform(0.4, 1.4, values.shape) * rng.uniform(1, 5, values.shape[1])
    activity.X = csr_matrix(np.round(1e4 * values / values.sum(axis=1, keepdims=True), 3))
    found, expected = label(activity=activity), label(activity=atac_run.activity)
    assert "The activity is normalised" in found.attrs["notes"][0]
    assert found.equals(expected) or weighted
    assert accuracy(found, activity) > accuracy(expected, activity) - 0.05
    assert abs(found["prediction_score"].mean() - expected["prediction_score"].mean()) < 0.1
    activity.X = activity.X.log1p()
    with pytest.raises(InputError, match="log-transformed"):
        label(activity=activity)


def moved(peaks, most, seed=0):
    parts = peaks.var_names.str.extract(r"(.+?)[:_-](\d+)[:_-](\d+)")
    ends = parts[[1, 2]].astype(int).to_numpy() + np.random.default_rng(seed).integers(
        -most, most + 1, (len(parts), 2)
    )
    names = [f"{chrom}:{start}-{end}" for chrom, (start, end) in zip(parts[0], ends, strict=True)]
    return anndata.AnnData(peaks.X, obs=peaks.obs, var=pd.DataFrame(index=names))


def test_peaks_called_apart_match_one_to_one_even_where_they_are_close(atac_run, label):
    expected = label(peaks=atac_run.peaks, **atac_run.bridge)
    pd.testing.assert_frame_equal(label(peaks=moved(atac_run.peaks, 50), **atac_run.bridge), expected)


def test_real_peaks_moved_by_50_bases_cost_under_a_hundredth(real_set):
    rna, peaks = (
        anndata.read_h5ad(real_set(f"multiome/snare_cortex/{name}.h5ad")) for name in ("rna", "atac_peaks")
    )
    bridge, query = {"bridge_rna": rna[1::3].copy(), "bridge_peaks": peaks[1::3].copy()}, peaks[2::3].copy()
    before, after = (
        accuracy(annotate(rna[::3].copy(), "cell_type", peaks=own, **bridge), query)
        for own in (query, moved(query, 50))
    )
    assert after > before - 0.01 > 0.4


def test_a_bridge_of_another_build_is_refused(atac_run, label):
    peaks, rng = atac_run.peaks.copy(), np.random.default_rng(0)
    peaks.var_names = [
        f"chr{1 + n % 2}:{start}-{start + 3000}"
        for n, start in enumerate(rng.integers(25_000_000, size=2000))
    ]
    with pytest.raises(InputError, match=r"would by chance.*different genome builds"):
        label(peaks=peaks, **atac_run.bridge)


def test_probabilities_and_votes(atac_run, label):
    reference, activity = atac_run.reference.copy(), atac_run.activity.copy()
    reference.obs["cell_type"] = (
        reference.obs["cell_type"].astype(str).replace({"type00": "L2/3", "type01": "L2_3"})
    )
    activity.obs["leiden"] = [None, *activity.obs["cell_type"][1:]]
    found = label(reference, activity=activity, probabilities=True, cluster_key="leiden")
    probabilities = found.filter(like="probability_")
    assert [name.removeprefix("probability_") for name in probabilities] == [
        "L2_3",
        "L2_3_",
        "type02",
        "type03",
    ]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, 1e-5)
    np.testing.assert_allclose(probabilities.max(axis=1), found["prediction_score"], 1e-5)
    assert found.iloc[0][["cluster_label", "cluster_agreement"]].isna().all()
    for _, cells in found.groupby(activity.obs["leiden"]):
        shares = cells["predicted_label"].value_counts(normalize=True)
        assert set(zip(cells["cluster_label"], cells["cluster_agreement"], strict=True)) == {
            (shares.index[0], shares.iloc[0])
        }
    assert sum(own["cells"] for own in found.attrs["clusters"]) == 299


@pytest.fixture
def in_blocks(monkeypatch):
    """The query is too large to learn from, and is read about this many entries at a time."""

    def of(entries):
        monkeypatch.setattr("cellarena.annotation.query_blocks.ENTRIES_IN_A_BLOCK", entries)

    monkeypatch.setattr("cellarena.annotation.query_blocks.MOST_CELLS_TO_LEARN_FROM", 170)
    monkeypatch.setattr("cellarena.annotation.query_blocks._FEWEST_IN_A_BLOCK", 20)
    of(15_000)
    return of


@pytest.mark.parametrize("bridge", [False, True])
def test_labels_do_not_depend_on_blocks_threads_or_how_the_query_is_stored(
    atac_run, label, in_blocks, tmp_path, bridge
):
    activity, peaks, others = (
        atac_run.activity.copy(),
        atac_run.peaks.copy(),
        atac_run.bridge if bridge else {},
    )
    for part in (activity, peaks):
        part.X = part.X.multiply(np.arange(300)[:, None] % 100 != 7).tocsr()
    expected = label(activity=activity, peaks=peaks, probabilities=True, threads=1, **others)
    assert accuracy(expected, activity) > 0.85
    assert np.flatnonzero(expected["predicted_label"].isna()).tolist() == [7, 107, 207]
    activity.X = activity.X.tocsc()
    activity.write_h5ad(tmp_path / "activity.h5ad")
    peaks[np.random.default_rng(0).permutation(300)].copy().write_h5ad(tmp_path / "peaks.h5ad")
    for entries, threads in ((15_000, 2), (23_000, 1), (10**9, 3)):
        in_blocks(entries)
        files = {name: tmp_path / f"{name}.h5ad" for name in ("activity", "peaks")}
        found = label(**files, probabilities=True, threads=threads, **others)
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_each_block_of_a_plugin_is_checked(atac_run, label, in_blocks, tmp_path):
    (tmp_path / "mortal.py").write_text(PLUGIN)
    with pytest.raises(MethodFailed, match=r"mortal.*wrong shape"):
        label(
            activity=atac_run.activity,
            method="mortal",
            plugins=[tmp_path / "mortal.py"],
            params={"broken": True},
        )


def test_a_cluster_gives_the_local_result_although_a_worker_dies(
    atac_run, label, in_blocks, dask_cluster, tmp_path
):
    (tmp_path / "mortal.py").write_text(PLUGIN)
    inputs, victim = {"activity": atac_run.activity, "peaks": atac_run.peaks}, dask_cluster.workers[0]
    plugin = {"method": "mortal", "plugins": [tmp_path / "mortal.py"], "params": {"victim": victim.pid}}
    found = label(**inputs, **plugin, scheduler=dask_cluster.address)
    assert victim.wait(10) == -9
    pd.testing.assert_frame_equal(found, label(**inputs), check_exact=True)
    whole = label(**inputs, method="markers", scheduler=dask_cluster.address)
    pd.testing.assert_frame_equal(whole, label(**inputs, method="markers"), check_exact=True)


def test_the_tutorial_runs_as_written(atac_run, workspace):
    for name in ("outs", "genes.gtf.gz", "reference.h5ad"):
        (workspace.folder / name).symlink_to(atac_run.folder / name)
    text = (Path(__file__).parents[2] / "docs/tutorial-atac.md").read_text(encoding="utf-8")
    environment = workspace.environment | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    for language, program in (("sh", ["sh", "-ec"]), ("python", [sys.executable, "-c"])):
        code = "\n".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))
        subprocess.run([*program, code], cwd=workspace.folder, env=environment, check=True)
    labelled, final = (
        anndata.read_h5ad(workspace.folder / name) for name in ("labelled.h5ad", "activity.h5ad")
    )
    assert accuracy(labelled.obs, atac_run.peaks) > 0.9
    assert (labelled.X != atac_run.peaks.X).nnz == (final.X != atac_run.activity.X).nnz == 0
    assert np.mean(final.obs["cluster_label"].astype(str) == atac_run.peaks.obs["cell_type"]) > 0.85
    assert "fragments.tsv.gz" in (workspace.folder / "labels.html").read_text()


def test_the_page_opens_with_verdicts_wide_and_on_a_phone(atac_run, chromium, tmp_path):
    from playwright.sync_api import sync_playwright

    reference = atac_run.reference.copy()
    names, rng = reference.obs["cell_type"].astype(str), np.random.default_rng(0)
    common = names == names.mode()[0]
    reference.obs["cell_type"] = names.mask(
        common, rng.choice(["<img src=x>", "twin b", "twin c"], len(names))
    )
    sources = AnnotationInputs(reference, fragments=atac_run.outs, gene_models=atac_run.gtf)
    outcome, findings = transfer_labels(sources, Options("cell_type"), Settings("relay"))
    (tmp_path / "page.html").write_text(label_page(outcome, findings), encoding="utf-8")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page(offline=True)
        page.goto((tmp_path / "page.html").as_uri())
        assert "Check the labels of" in page.locator(".lead").inner_text()
        flagged, fine = (" ".join(page.locator(f".{tone}").all_inner_texts()) for tone in ("alarm", "fine"))
        (score,) = re.findall(r"<img src=x>: doubtful. \d+ cells .*? median score of (0\.\d+)", flagged)
        assert score in page.get_by_role("row").filter(has_text="<img src=x>").inner_text().split()
        assert all(f"{name}: confident" in fine for name in set(names[~common]))
        assert "fits the query's gene activity well" in fine
        text = page.inner_text("body")
        assert all(name in text for name in ("fragments.tsv.gz", "genes.gtf.gz", "filtered_peak_bc_matrix"))
        assert str(atac_run.folder) not in page.content()
        assert (page.locator("img").count(), page.locator("figure").count()) == (0, 3)
        for width in (1200, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator(".alarm").first.bounding_box()["y"] < 500


def test_the_page_of_a_forced_run_says_not_to_rely_on_it(atac_run):
    reference = atac_run.reference.copy()
    reference.var_names = reference.var_names[::-1]
    sources = AnnotationInputs(reference, atac_run.activity)
    page = label_page(*transfer_labels(sources, Options("cell_type", check_fit=False), Settings("relay")))
    assert "Do not rely on these labels" in page
