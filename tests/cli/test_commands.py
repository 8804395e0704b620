import subprocess
import sys

import pytest


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cellarena", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "report" in run.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "pytest", "rich"}


def test_the_command_the_changelog_and_the_citation_file_give_one_version(workspace, pytestconfig):
    name, version = workspace.run("--version").stdout.split()
    assert name == "cellarena"
    assert f"\n## {version}\n" in (pytestconfig.rootpath / "CHANGELOG.md").read_text(encoding="utf-8")
    assert f"\nversion: {version}\n" in (pytestconfig.rootpath / "CITATION.cff").read_text(encoding="utf-8")


def test_a_new_plugin_is_listed_and_ranked_as_written(workspace):
    assert "--plugin fresh.py" in workspace.run("new", "detector", "fresh").stdout
    listing = workspace.run("list", "--plugin", "fresh.py").stdout
    assert {"fresh", "cxds", "scrublet"} <= {line.split()[0] for line in listing.splitlines()}
    assert workspace.bench("--plugin", "fresh.py", "--method", "fresh", "--dataset", "a").returncode == 0
    assert workspace.records()["fresh", "a", 0]["status"] == "passed"


def test_the_data_list_has_the_catalogue_and_the_users_files(workspace):
    rows = {
        line.split()[0]: line.split()
        for line in workspace.run("data", "list", "--data", workspace.data).stdout.splitlines()
    }
    assert (rows["a"][2], rows["pbmc-ch"][2]) == ("yes", "no")


def test_clearing_the_cache_keeps_downloaded_data(workspace):
    data, result = (
        workspace.write(f"cache/{name}", "x") for name in ("data/doublets/x.rds", "computed/results/ab/c")
    )
    assert "0 MB" in workspace.run("cache", "--clear").stdout
    assert (data.exists(), result.exists()) == (True, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("new detector kept", "kept.py exists already"),
        ("new detector cxds", "called cxds already"),
        ("new detector ../up", "cannot name a method"),
        ("new sorter x", "no kind of plugin called sorter"),
        ("report nowhere", "nowhere is not a folder"),
        ("report .", "holds no results"),
        ("data fetch nothing", "no data set named nothing"),
    ],
)
def test_misuse_gets_one_line(workspace, arguments, message):
    kept = workspace.write("kept.py", "mine")
    run = workspace.run(*arguments.split())
    assert (run.returncode, run.stdout.count("\n"), kept.read_text()) == (2, 1, "mine")
    assert message in run.stdout
