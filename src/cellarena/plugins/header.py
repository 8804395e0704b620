"""The TOML block, in a script's comments, that makes it a plugin."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cellarena.base.errors import MethodFailed
from cellarena.base.sources import sources_of
from cellarena.base.text import open_text
from cellarena.plugins.tasks import KINDS

_BLOCK = re.compile(r"^(#|//|%) /// cellarena *\n((?:\1.*\n)*?)\1 /// *$", re.MULTILINE)
_OPENING = re.compile(r"^(#|//|%) /// cellarena *$", re.MULTILINE)
_FIRST_CHARACTERS = 20_000
_R_SOURCE = re.compile(r"""\bsource\(\s*["']([^"']+)["']""")


@dataclass(frozen=True)
class Header:
    kind: str
    description: str
    command: list[str]
    """Without the script, which follows it."""
    versions: list[str]
    """A command that prints the environment's packages, as a name and a version on each line."""
    params: dict[str, Any]
    sources: list[Path]
    """The script, and the other files that its answer depends on."""
    traits: dict[str, Any]


def has_header(file: Path) -> bool:
    return bool(_OPENING.search(_start_of(file)))


def read_header(file: Path) -> Header:
    if not re.fullmatch(r"[\w.-]+", file.stem):
        raise MethodFailed("its name is the method's, so use only letters, digits, _, - and .")
    if not (block := _BLOCK.search(_start_of(file))):
        raise MethodFailed("its header has no closing line `# ///`")
    try:
        fields = tomllib.loads("\n".join(line[len(block[1]) :] for line in block[2].splitlines()))
    except tomllib.TOMLDecodeError as error:
        raise MethodFailed(f"its header is not TOML: {error}") from None
    if (kind := str(fields.pop("kind", None))) not in KINDS:
        raise MethodFailed(f"its header needs a kind, one of {', '.join(KINDS)}")
    is_r = file.suffix.lower() == ".r"
    command, versions, listed = (
        _words(fields, key, default)
        for key, default in (("command", ["Rscript"] * is_r), ("versions", []), ("sources", []))
    )
    if not command:
        raise MethodFailed('its header needs the command that runs it, such as command = ["julia"]')
    sources = [file, *(file.parent / name for name in listed)]
    if absent := [path for path in sources if not path.exists()]:
        raise MethodFailed(f"its header lists {absent[0]}, which does not exist")
    for path in sources if is_r else ():  # the list grows as it is read
        sourced = [file.parent / name for name in _R_SOURCE.findall(script_text(path))]
        sources += [other for other in dict.fromkeys(sourced) if other.is_file() and other not in sources]
    if file.suffix == ".py":
        sources += sorted(
            path for path in sources_of(file).files - {*sources} if path.is_relative_to(file.parent)
        )
    description, params = str(fields.pop("description", "")), _flat(fields.pop("params", {}), "params")
    if "grid" in fields:
        fields["grid"] = _flat(fields["grid"], "grid")
    if odd := [name for name, value in params.items() if not isinstance(value, bool | int | float | str)]:
        raise MethodFailed(f"the parameter {odd[0]} must be a number, a word, true or false")
    return Header(kind, description, command, versions, params, sources, fields)


def script_text(file: Path, characters: int = -1) -> str:
    """Empty for what is no text."""
    try:
        with open_text(file) as stream:
            stream.reconfigure(errors="replace")
            return stream.read(characters)
    except (OSError, EOFError, UnicodeError):
        return ""


def _start_of(file: Path) -> str:
    return script_text(file, _FIRST_CHARACTERS)


def _words(fields: dict[str, Any], key: str, default: list[str]) -> list[str]:
    words = fields.pop(key, default)
    if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
        raise MethodFailed(f'{key} in its header must be a list of words, such as ["Rscript", "--vanilla"]')
    return words


def _flat(table: Any, key: str) -> dict[str, Any]:
    """TOML reads a name such as n.pcs, which is usual in R, as a table in a table."""
    if not isinstance(table, dict):
        raise MethodFailed(f"{key} in its header must be a table, such as {key} = {{ k = ... }}")
    nested = {
        f"{name}.{inner}": own
        for name, value in table.items()
        if isinstance(value, dict)
        for inner, own in _flat(value, key).items()
    }
    return {name: value for name, value in table.items() if not isinstance(value, dict)} | nested
