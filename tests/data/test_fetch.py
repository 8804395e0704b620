import hashlib
import socket
import subprocess
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from cellarena.base.errors import InputError
from cellarena.data.catalogue import archives
from cellarena.data.fetch import fetch
from cellarena.data.folder import find_datasets
from cellarena.doublets.datasets import open_capture

NAMES = ("J293t-dm", "pbmc-1A-dm")


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serves a zip on loopback, and gives the thesis's catalogue entry pointed at it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()

    def serve(contents, entry=None):
        with zipfile.ZipFile(tmp_path / "sets.zip", "w") as packed:
            for name, content in contents.items():
                packed.writestr(f"../nested/{name}.rds", content)
        return replace(
            entry or replace(archives()[0], sets={name: archives()[0].sets[name] for name in NAMES}),
            url=f"http://127.0.0.1:{server.server_port}/sets.zip",
            checksum=f"md5:{hashlib.md5((tmp_path / 'sets.zip').read_bytes()).hexdigest()}",
        )

    yield serve
    server.shutdown()
    server.server_close()


def test_fetched_real_sets_open_with_the_catalogued_sizes(publish, shared, tmp_path, capsys):
    archive = publish({name: (shared / f"data/formats/{name}.rds").read_bytes() for name in NAMES})
    assert len(list(fetch([archive], [], tmp_path / "data"))) == 2
    assert "100%" in capsys.readouterr().err
    for dataset in find_datasets(tmp_path / "data/doublets"):
        capture, facts = open_capture(dataset), archive.sets[dataset.name]
        assert (*capture.counts.shape, capture.is_doublet.sum()) == (
            facts["cells"],
            facts["genes"],
            facts["doublets"],
        )


def test_one_download_serves_later_requests_and_present_sets_stay(publish, tmp_path):
    archive, data = publish(dict.fromkeys(NAMES, b"published")), tmp_path / "data"
    (first,) = fetch([archive], [NAMES[0]], data)
    first.write_bytes(b"the user's")
    (tmp_path / "sets.zip").unlink()
    assert [path.stem for path in fetch([archive], ["doublets"], data)] == [NAMES[1]]
    assert sorted(path.read_bytes() for path in data.rglob("*.*")) == [b"published", b"the user's"]


def test_failures_name_their_cause_and_leave_nothing(publish, tmp_path):
    archive = publish(dict.fromkeys(NAMES, b"x"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # bound but not listening, so connections are refused
        for changes, names, message in [
            ({"checksum": "md5:" + "0" * 32}, [], "does not have the checksum"),
            ({"url": archive.url + ".gone"}, [], "404"),
            ({"url": f"http://127.0.0.1:{closed.getsockname()[1]}/sets.zip"}, [], "are you offline"),
            ({}, ["pbmc"], "no data set named pbmc"),
        ]:
            with pytest.raises(InputError, match=message):
                list(fetch([replace(archive, **changes)], names, tmp_path / "data"))
    assert not [path for path in (tmp_path / "data").rglob("*") if path.is_file()]


@pytest.fixture(scope="module")
def sweeps(rscript, tmp_path_factory):
    """As the thesis describes them, with doublets that are scaled means, and so fractional."""
    folder = tmp_path_factory.mktemp("sweeps")
    script = """
        set.seed(1)
        cells <- function(n) matrix(rpois(300 * n, rexp(300) * rep(runif(n, 0.5, 2), each = 300)), 300)
        capture <- function(n) cbind(cells(40), 0.67 * (cells(n) + cells(n)))
        levels <- setNames(1:20, seq(0.02, 0.4, 0.02))
        count <- lapply(levels, function(n) Matrix::Matrix(capture(n), sparse = TRUE))
        count[[2]] <- as.matrix(count[[2]])
        label <- lapply(levels, function(n) rep(c("singlet", "doublet"), c(40, n)))
        label[[2]] <- factor(label[[2]])
        saveRDS(list(count = count, label = label), "whole")
        saveRDS(list(count = count, label = setNames(rev(label), names(label))), "mislabelled")
        cat(sum(count[[20]]), file = "total")
        saveRDS(Map(list, count, label), "by level")
    """
    subprocess.run([rscript, "-"], input=script, text=True, cwd=folder, check=True)
    return {path.name: path.read_bytes() for path in folder.iterdir()} | {"text": b"<html>busy</html>"}


def synthetic(publish, content):
    (entry,) = (archive for archive in archives() if archive.folder == "synthetic")
    return replace(publish({"sim_rate": content}, entry), checksum=entry.checksum)


def test_a_sweep_of_the_thesis_becomes_a_data_folder_of_simulated_sets(publish, sweeps, tmp_path):
    archive, data = synthetic(publish, sweeps["whole"]), tmp_path / "data"
    (folder,) = fetch([archive], ["sim_rate"], data)
    found = {dataset.name: dataset for dataset in find_datasets(folder / "doublets")}
    assert [dataset.simulated for dataset in found.values()] == [True] * 20
    for level, doublets in {"0.02": 1, "0.04": 2, "0.4": 20}.items():
        capture = open_capture(found[f"simulated-rate-{level}"])
        assert capture.counts.shape == (40 + doublets, 300)
        assert list(capture.is_doublet) == [False] * 40 + [True] * doublets
        assert not (capture.counts.data % 1).any()
    assert capture.counts.sum() == pytest.approx(float(sweeps["total"]), rel=0.003)
    assert not list(fetch([archive], ["sim_rate"], data))


@pytest.mark.parametrize("layout", ["mislabelled", "by level", "text"])
def test_a_sweep_in_another_layout_is_refused_and_its_download_kept(publish, sweeps, tmp_path, layout):
    with pytest.raises(InputError, match=r"sim_rate\.rds is not the thesis's list of 20"):
        list(fetch([synthetic(publish, sweeps[layout])], ["sim_rate"], tmp_path / "data"))
    assert [path.name for path in (tmp_path / "data").rglob("*.*")] == ["sets.zip"]
