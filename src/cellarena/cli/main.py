"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from cellarena.base.errors import InputError, MethodFailed
from cellarena.base.process import defer_garbage_collection, stop_on_signals
from cellarena.cli import activity, annotate, choose, data, detect, impute, results

app = typer.Typer(
    help="Benchmark single-cell methods, and run the winners on your own data.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(data.app, name="data")


def main() -> None:
    defer_garbage_collection()
    stop_on_signals()
    try:
        app()
    except (InputError, MethodFailed, OSError) as error:
        from cellarena.base.text import terminal_text

        typer.echo(f"error: {terminal_text(str(error))}", err=True)
        sys.exit(1 if isinstance(error, MethodFailed) else 2)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from cellarena.base.installation import release

        typer.echo(f"cellarena {release()}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def bench(context: typer.Context) -> None:
    """Run the benchmarks, from any folder: ours, and in a study of your own also yours.

    \b
    Takes pytest's options, such as -k EXPERIMENT and -n 2, and these:
      --profile quick|nightly|paper   size of the grids (default: quick)
      --method NAME                   only this method, and the controls (repeatable)
      --dataset NAME                  only this data set (repeatable)
      --plugin FILE                   add a plugin (repeatable)
      --param METHOD.NAME=V1,V2       a variant for each value (repeatable)
      --seeds N                       replicates of each case
      --in-process                    for breakpoint(), --pdb and profilers
      --data DIR                      data folder
      --results DIR                   where records go (default: results)
      --no-cache                      compute everything afresh
      --tables                        end with every experiment's ranking and tables
      --dry-run                       count the runs, and how many are cached
      --shard I/N                     only the I-th of N equal parts
      --scheduler ADDRESS             call the methods on this Dask cluster
      --simulate-from FILE            fit scDesign to these counts of one cell type
      --threads N, --time-limit SECONDS, --memory-limit MB
    """
    import pytest

    from cellarena.api.benchmark import pytest_arguments

    raise typer.Exit(int(pytest.main([*pytest_arguments(), *context.args])))


for command in (
    results.report,
    results.compare,
    detect.detect,
    impute.impute,
    activity.activity,
    annotate.annotate,
    choose.choose,
):
    app.command()(command)


@app.command("list")
def list_methods(
    plugin: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Add a plugin.")] = None,
) -> None:
    """List the methods, and whether each can run here."""
    from cellarena.cli.listings import method_listing

    typer.echo(method_listing(plugin or []), nl=False)


@app.command()
def new(
    kind: Annotated[str, typer.Argument(help="detector, imputer or annotator for a plugin, or study.")],
    name: Annotated[str, typer.Argument(help="The method's name, such as my_method, or the study's folder.")],
    language: Annotated[str, typer.Option(metavar="python|r", help="The plugin's language.")] = "python",
    python: Annotated[
        str | None,
        typer.Option(metavar="PROGRAM", help="The Python of another environment, to run the plugin."),
    ] = None,
) -> None:
    """Write a working plugin, or a study of your own, to start from."""
    from cellarena.cli.scaffold import write_plugin, write_study

    if kind == "study" and (python or language != "python"):
        raise InputError("--language and --python are for a plugin; add one inside the new study")
    typer.echo(
        write_study(Path(name)) if kind == "study" else write_plugin(kind, name, language.lower(), python)
    )


@app.command()
def cache(clear: Annotated[bool, typer.Option("--clear", help="Delete it; data sets stay.")] = False) -> None:
    """Show the place, size and limit of the cache."""
    import shutil

    from cellarena.base.files import computed_folder
    from cellarena.execution.cache import limit_bytes

    folder = computed_folder()
    if clear and folder.exists():
        shutil.rmtree(folder)
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    typer.echo(f"{folder}: {size / 1e6:.0f} MB, of at most {limit_bytes() / 1e9:g} GB")
