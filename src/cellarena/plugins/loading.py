"""Import a plugin file and call its functions."""

import inspect
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

from cellarena.base.errors import MethodFailed
from cellarena.base.hashing import digest
from cellarena.plugins.commands import as_plugin
from cellarena.plugins.declare import BATCH_FORM, MARK, PARAMETERS
from cellarena.plugins.discovery import Source
from cellarena.plugins.method import Method
from cellarena.plugins.tasks import Presented


def load(source: Source) -> dict[str, Callable[..., Any]]:
    """The plugins that the source defines, by name. Those it only imports from a sibling are not its own."""
    if source.is_command:
        return {source.file.stem: as_plugin(source.file)}
    module = import_module(source.module) if source.module else _import_loose(source)
    return {
        value.__name__: value
        for value in list(vars(module).values())
        if callable(value)
        and MARK in getattr(value, "__dict__", ())
        and f"{value.__module__}.".startswith(f"{module.__name__}.")
    }


def describe(name: str, function: Callable[..., Any]) -> Method:
    kind, traits = getattr(function, MARK)
    if unknown := set(traits.grid) - set(_parameters(function)):
        raise MethodFailed(f"the grid of {name} has {', '.join(sorted(unknown))}, which it does not take")
    digest(traits)  # refuses objects that another process could not unpickle
    description = (inspect.getdoc(function) or "").partition("\n")[0]
    return Method(
        name,
        kind,
        description,
        traits,
        defaults=defaults_of(function),
        arguments=tuple(_parameters(function)),
    )


def invoke(function: Callable[..., Any], presented: Presented, seed: int, params: Mapping[str, Any]) -> Any:
    return function(
        presented.argument, **_named(function, {"seed": seed, **presented.on_request}) | dict(params)
    )


def invoke_batch(
    function: Callable[..., Any], presented: Presented, runs: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[int, Any]]:
    """Call a plugin's batch form, lazily. Each run has its `seed` and a value for every other parameter."""
    batch = getattr(function, BATCH_FORM)
    complete = [{**defaults_of(function), **run} for run in runs]
    yield from batch(presented.argument, complete, **_named(batch, presented.on_request))


def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The parameters whose defaults are plain values, which a record can hold."""
    return {
        name: default
        for name, default in _parameters(function).items()
        if name != "seed"
        and type(default) in (type(None), bool, int, float, str)
        and (type(default) is not float or math.isfinite(default))
    }


def _named(function: Callable[..., Any], offered: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in offered.items() if name in _parameters(function)}


def _parameters(function: Callable[..., Any]) -> dict[str, Any]:
    """With their defaults."""
    declared = getattr(function, PARAMETERS, None)
    return declared or {name: own.default for name, own in inspect.signature(function).parameters.items()}


def _import_loose(source: Source) -> ModuleType:
    """Import a file as part of a package made of its folder, so that it can import its neighbours."""
    folder = str(source.entry.parent)
    package = f"cellarena_plugins_{digest(folder)[:8]}"
    if package not in sys.modules:
        sys.modules[package] = module_from_spec(ModuleSpec(package, None, is_package=True))
        sys.modules[package].__path__.append(folder)
        sys.path.append(folder)
    name = f"{package}.{source.entry.stem.replace('.', '_')}"
    if name not in sys.modules:
        spec = spec_from_file_location(name, source.file)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
