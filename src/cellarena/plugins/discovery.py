"""Find plugin files without running them."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from pathlib import Path

from cellarena.base.errors import InputError, MethodFailed
from cellarena.base.hashing import digest
from cellarena.base.sources import module_files, package_folder, sources_of
from cellarena.plugins.header import has_header, read_header
from cellarena.plugins.tasks import KINDS


@dataclass(frozen=True)
class Source:
    """A module that should declare plugins."""

    file: Path
    module: str | None = None
    """Its importable name; None for a loose file."""
    kind: str = "detector"
    """The kind to assume if the file cannot even be parsed."""

    @property
    def entry(self) -> Path:
        """The plugin's file, or its folder."""
        return self.file.parent if self.file.name == "__init__.py" else self.file

    @property
    def is_command(self) -> bool:
        return has_header(self.file)

    def code_hash(self) -> str:
        return digest(read_header(self.file).sources) if self.is_command else sources_of(self.file).digest

    def files(self) -> list[Path]:
        """Those that `code_hash` covers."""
        return read_header(self.file).sources if self.is_command else sorted(sources_of(self.file).files)

    def located(self) -> "Source":
        """The same plugin as this machine has installed it."""
        files = module_files(self.module.split(".")) if self.module else []
        return replace(self, file=files[-1]) if files else self

    def declared(self) -> list[tuple[str, str]]:
        """(kind, name) of its plugins as far as the text shows, to name the tests of a broken file."""
        if self.is_command:
            with suppress(MethodFailed):
                return [(read_header(self.file).kind, self.file.stem)]
        try:
            tree = ast.parse(self.file.read_bytes())
        except (OSError, SyntaxError, ValueError):
            tree = ast.Module([], [])
        return [
            (kind, node.name)
            for node in tree.body
            if isinstance(node, ast.FunctionDef)
            for decorator in node.decorator_list
            if (kind := ast.unparse(getattr(decorator, "func", decorator)).rpartition(".")[2]) in KINDS
        ] or [(self.kind, self.entry.stem)]


def find_sources(files: Iterable[Path] = ()) -> list[Source]:
    """The study's folders, the `cellarena.plugins` entry points and these files, each once."""
    unique: dict[Path, Source] = {}
    for source in (*_in_folders(), *_from_entry_points(), *map(_loose, files)):
        unique.setdefault(source.file.resolve(), source)
    return list(unique.values())


def _in_folders() -> Iterator[Source]:
    for name, kind in KINDS.items():
        folder = package_folder(f"cellarena.{kind.folder}")
        for entry in sorted(folder.iterdir()) if folder else ():
            file = entry / "__init__.py" if entry.is_dir() else entry
            if entry.name.startswith(("_", ".")) or entry.name.endswith("~"):
                continue
            if has_header(file):
                yield Source(file, kind=name)
            elif file.suffix == ".py" and file.is_file():
                yield Source(file, f"cellarena.{kind.folder}.{entry.stem}", name)


def _from_entry_points() -> Iterator[Source]:
    for point in sorted(entry_points(group="cellarena.plugins"), key=lambda point: point.name):
        files = module_files(point.module.split("."))
        yield Source(files[-1] if files else Path(point.name), point.module)


def _loose(path: Path) -> Source:
    file = path / "__init__.py" if path.is_dir() else path
    if not file.is_file():
        raise InputError(
            f"plugin {path}: there is no such Python file, script, or folder with an __init__.py"
        )
    if file.suffix != ".py" and not has_header(file):
        raise InputError(
            f"plugin {path}: a script needs a header that starts with the line `# /// cellarena`"
        )
    return Source(file.resolve())
