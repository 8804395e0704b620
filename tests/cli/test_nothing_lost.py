"""Whatever happens to the files or the process, the user's data stay whole."""

import os
import resource
import signal
import subprocess
import sys
import time

import anndata
import h5py
import numpy as np
import pytest

from cellarena import InputError, annotate, detect_doublets, impute
from cellarena.base.files import replacing

pytestmark = pytest.mark.filterwarnings("ignore:.*[Zz]arr")

COMMANDS = {
    "detect": "detect in.h5ad --method lsize",
    "impute": "impute in.h5ad --method no_imputation",
    "annotate": "annotate --reference ref.h5ad --label-key kind --activity in.h5ad --method most_common "
    "--no-check-fit",  # the labels are arbitrary
}
SAVING_AGAIN = """
import anndata, numpy as np
from cellarena import annotator, detector, imputer

def save_again():
    read, write = (anndata.read_zarr, "write_zarr") if PATH.endswith("zarr") else (anndata.read_h5ad, "write_h5ad")
    getattr(read(PATH)[::-1].copy(), write)(PATH)

@detector
def saves(counts):
    save_again()
    return counts.sum(axis=1)

@imputer(returns="counts")
def saves_and_imputes(observed):
    save_again()
    return observed.counts

@annotator
def saves_and_labels(given):
    save_again()
    return np.tile(given.shares, (given.query_cells, 1))
"""


@pytest.fixture
def data(workspace, capture):
    data = anndata.AnnData(capture.counts[:200].copy())
    data.var_names, data.obs["kind"] = capture.given.genes, ["a", "b"] * 100
    for name in ("in", "ref"):
        data.write_h5ad(workspace.folder / f"{name}.h5ad")
    return data


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_an_input_that_is_saved_again_meanwhile_is_left_as_it_was_saved(workspace, data):
    workspace.write("saving.py", f"PATH = 'in.h5ad'{SAVING_AGAIN}")
    run = workspace.run("detect", "in.h5ad", "-o", "in.h5ad", "--plugin", "saving.py", "--method", "saves")
    assert (run.returncode, run.stdout.count("\n"), "in.h5ad changed while" in run.stdout) == (2, 1, True)
    found = anndata.read_h5ad(workspace.folder / "in.h5ad")
    assert (list(found.obs_names), list(found.obs)) == (list(data.obs_names[::-1]), ["kind"])


@pytest.mark.parametrize("name", ["in.h5ad", "in.zarr"])
def test_each_function_refuses_an_input_that_changes(workspace, data, name):
    data.write_zarr(workspace.folder / "in.zarr")
    path = workspace.folder / name
    plugins = [workspace.write("saving.py", f"PATH = {str(path)!r}{SAVING_AGAIN}")]
    for call in (
        lambda: detect_doublets(path, "saves", plugins=plugins),
        lambda: impute(path, "saves_and_imputes", plugins=plugins),
        lambda: annotate(data, "kind", path, "saves_and_labels", plugins=plugins, check_fit=False),
    ):
        with pytest.raises(InputError, match="changed while cellarena was at work"):
            call()


@pytest.mark.parametrize("protected", ["out.csv", "out.csv.json", "page.html"])
def test_a_read_only_output_is_refused(workspace, data, protected):
    workspace.write(protected, "mine").chmod(0o444)
    before = files_in(workspace.folder)
    run = workspace.run(*COMMANDS["detect"].split(), "-o", "out.csv", "--report", "page.html")
    assert (run.returncode, f"{protected} is read-only" in run.stdout) == (2, True), run.stdout
    assert files_in(workspace.folder) == before


def test_an_output_has_its_owner_and_mode_from_the_first_byte(tmp_path):
    (path := tmp_path / "out").write_text("old")
    (link := tmp_path / "link").symlink_to(path)
    path.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)

    def protection(file):
        return file.stat().st_uid, file.stat().st_gid, file.stat().st_mode

    before = protection(path)
    with replacing(link) as scratch:
        assert protection(scratch) == before
        scratch.write_text("new")
    assert (protection(path), path.read_text(), link.is_symlink()) == (before, "new", True)


@pytest.mark.parametrize(
    ("command", "source", "output", "room"),
    [
        ("detect", "in.h5ad", "in.h5ad", 1.002),
        ("detect", "in.zarr", "ref.h5ad", 0.5),
        ("impute", "in.h5ad", "in.h5ad", 1.5),
        ("impute", "in.h5ad", "out.csv", 1),
        ("annotate", "in.csv", "out.h5ad", 0.9),
    ],
)
def test_a_full_disk_gets_one_line_and_damages_nothing(workspace, data, command, source, output, room):
    data.write_zarr(workspace.folder / "in.zarr")
    data.to_df().rename(index="cell{}".format).to_csv(workspace.folder / "in.csv")
    workspace.write("out.csv", "mine")
    before = files_in(workspace.folder)
    limit = int(room * len(before["in.h5ad"]))
    run = subprocess.run(
        [
            sys.executable,
            "-m",
            "cellarena",
            *COMMANDS[command].replace("in.h5ad", source).split(),
            "-o",
            output,
        ],
        cwd=workspace.folder,
        env=workspace.environment,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert (run.returncode, run.stderr) == (2, f"error: {output} was not written: File too large\n")
    assert files_in(workspace.folder) == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_an_h5ad_write_leaves_the_old_file(workspace, data, stop):
    data.uns["many"] = {f"entry{number}": number for number in range(300)}  # which keeps h5py busy
    with h5py.File(workspace.folder / "in.h5ad", "w") as file:
        anndata.io.write_elem(file, "/", data)
        del file.attrs["encoding-type"]
    before = files_in(workspace.folder)
    with workspace.start(*COMMANDS["detect"].split(), "-o", "in.h5ad") as process:
        while process.poll() is None and not any(
            p.stat().st_size for p in workspace.folder.glob(".*.partial")
        ):
            time.sleep(0.002)
        process.send_signal(stop)
    assert process.returncode != 0
    assert files_in(workspace.folder) == before


def test_an_interruption_that_a_library_swallows_still_keeps_the_old_file(workspace, data):
    workspace.write(
        "deaf.py",
        """
        import contextlib, signal
        from cellarena import detector

        @detector
        def deaf(counts):
            with contextlib.suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGTERM)
            return counts.sum(axis=1)
        """,
    )
    before = files_in(workspace.folder)
    assert workspace.run(
        "detect", "in.h5ad", "-o", "in.h5ad", "--plugin", "deaf.py", "--method", "deaf"
    ).returncode
    assert files_in(workspace.folder) == before


@pytest.mark.filterwarnings("ignore::anndata.OldFormatWarning")
def test_seuratdisks_file_is_written_back(workspace, data):
    """It has no encodings, and the names of raw's genes are a column beside a numbered index."""
    with h5py.File(workspace.folder / "in.h5ad", "w") as file:
        file["X"], file["raw/X"] = np.log1p(data.X.toarray()), data.X.toarray()
        for key, names in (("obs", data.obs_names), ("var", data.var_names), ("raw/var", data.var_names)):
            file[f"{key}/_index"] = names.to_numpy(object)
            file[key].attrs.update({"_index": "_index", "column-order": []})
            file[key].attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})
        file["raw/var/row"] = np.arange(data.n_vars).astype(str).astype(object)
        file["raw/var"].attrs.update({"_index": "row", "column-order": ["_index"]})
    run = workspace.run(*COMMANDS["impute"].split(), "-o", "out.h5ad", "--layer", "raw")
    assert run.returncode == 0, run.stdout
    found = anndata.read_h5ad(workspace.folder / "out.h5ad")
    assert list(found.raw.var_names) == list(data.var_names)
    np.testing.assert_allclose(found.layers["imputed"], found.raw.X, rtol=1e-4)


def test_a_note_says_what_is_overwritten(workspace, data):
    for call, taken in (
        (lambda: detect_doublets(data, "lsize"), "the column doublet_score and the column predicted_doublet"),
        (lambda: impute(data, "no_imputation"), "the layer imputed"),
        (lambda: annotate(data, "kind", data, "most_common", check_fit=False), "the column predicted_label"),
    ):
        first, second = (" ".join(call().attrs["notes"]) for _ in range(2))
        assert ("already has" in first, f"already has {taken}" in second) == (False, True)
    data.write_h5ad(workspace.folder / "in.h5ad")
    assert (
        "already has the column doublet_score"
        in workspace.run(*COMMANDS["detect"].split(), "-o", "in.h5ad").stdout
    )
