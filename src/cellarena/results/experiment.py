"""An experiment's TOML file: its grids, ranking, tables, sanity bounds and published values."""

import itertools
import math
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import tomli_w

from cellarena.base.errors import InputError
from cellarena.base.text import open_text
from cellarena.plugins.study import Study, built_in_study
from cellarena.plugins.tasks import KINDS

Part = TypeVar("Part")

PROFILES = ("quick", "nightly", "paper")
TIMES = ("seconds", "cpu_seconds")
COSTS = (*TIMES, "peak_mb")
_BLOCK_NAMES = {"bounds": "claim", "figures": "title", "tables": "title", "criteria": "title"}
_SHARES = {
    "auprc",
    "auroc",
    "accuracy",
    "weighted_accuracy",
    "f1",
    "macro_f1",
    "precision",
    "recall",
    "jaccard",
}
_ERRORS = {"nrmse", "mse", "deviance", "rate_error", "cluster_errors", "tree_errors"}


@dataclass(frozen=True)
class Profile:
    seeds: int
    max_cost: float = math.inf
    """Plugins that declare a higher cost run only when named."""
    max_datasets: int | None = None
    """Use only so many of the data folder's sets: first those in `prefer`, then those with the smallest files."""
    prefer: list[str] = field(default_factory=list)
    grid: list[dict[str, Any]] = field(default_factory=lambda: [{}])
    settings: dict[str, Any] = field(default_factory=dict)
    variants: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """For a plugin's name, a grid of its parameters. Each point is ranked as a method."""

    def points(self) -> list[dict[str, Any]]:
        """Within each block of the grid, every combination of its lists."""
        return [point for block in self.grid for point in combinations(block)]

    def variants_of(self, method: str) -> list[dict[str, Any]]:
        return [point for block in self.variants.get(method, []) for point in combinations(block)]


def combinations(axes: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A value that is not a list is the same in all."""
    lists = [values if isinstance(values, list | tuple | range) else [values] for values in axes.values()]
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*lists)]


@dataclass(frozen=True)
class Ranking:
    metric: str
    beside: list[str] = field(default_factory=list)
    where: dict[str, Any] = field(default_factory=dict)
    apart: str | None = None
    """An input, such as `bridge`, that a parameter of that name offers or withholds. Each side has a ranking."""


@dataclass(frozen=True)
class Lead:
    """A method whose lead over its strongest rival the leaderboard page states."""

    method: str
    against: str | None = None
    """A plugin to state it against as well, at the best of that plugin's variants."""
    forms: list[str] = field(default_factory=list)
    """Plugins that are other forms of the method, and so no rivals."""
    note: str = ""
    """Said under the table, as of a stronger rival that is too slow for the run."""
    rivals_also: list[str] = field(default_factory=list)
    """Metrics that are the ranking's at a setting that suits a rival better. A rival counts with its best."""


@dataclass(frozen=True)
class Bound:
    """A limit on a method's mean, or on its lead `over` another method."""

    claim: str
    method: str
    """A name, or "cited" for each method with a citation."""
    metric: str
    over: str | None = None
    relative: bool = False
    """The lead is a share of the other method's value, for a metric whose size depends on the data set."""
    at_least: float = -math.inf
    at_most: float = math.inf
    where: dict[str, Any] = field(default_factory=dict)
    each: str | None = None
    """Hold for every "case", or for the mean at every level of a parameter or of "dataset", not only overall."""
    min_datasets: int = 1
    exempt: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if math.isinf(self.at_least) and math.isinf(self.at_most):
            raise TypeError(f"the bound {self.claim!r} needs at_least or at_most")
        if self.relative and not self.over:
            raise TypeError(f"the bound {self.claim!r} is relative, so it needs over")


@dataclass(frozen=True)
class Experiment:
    name: str
    text: str
    title: str
    kind: str
    profiles: dict[str, Profile]
    ranking: Ranking
    headline: bool = False
    """Its ranking opens the report."""
    purpose: str = ""
    """What a user would choose its winner for, such as "find doublets". The report's advice has a row for it."""
    about: str = ""
    """What it does, in a sentence or two, for a reader of the report."""
    simulation: str | None = None
    """The name of its simulated data; without one it runs on the data folder's sets."""
    fitted: bool = False
    """Its cases are simulated from models of the data folder's sets, and are marked as simulated."""
    leave_out: list[str] = field(default_factory=list)
    """Data sets that take part only when named."""
    methods: list[str] = field(default_factory=list)
    """The only plugins that take part; by default all do."""
    controls: list[str] = field(default_factory=list)
    """Functions that see the truth: of the benchmark module, or of the task's `controls` module."""
    settings: dict[str, Any] = field(default_factory=dict)
    lower_is_better: list[str] = field(default_factory=list)
    shares: list[str] = field(default_factory=list)
    """Metrics that lie between 0 and 1, besides the usual ones such as `auprc`."""
    without_direction: list[str] = field(default_factory=list)
    """Metrics that describe a result, or restate its time, and that `compare` therefore leaves alone."""
    seconds_per_test: float = 0.5
    """In `quick`, from a cold cache. It weighs the experiment in the estimate of the time left."""
    self_contained: bool = False
    """Its test depends on its case, its settings and its code alone, so a rerun may reuse its measurements."""
    tables: list[dict[str, Any]] = field(default_factory=list)
    figures: list[dict[str, Any]] = field(default_factory=list)
    criteria: list[dict[str, Any]] = field(default_factory=list)
    """Its columns in the task's many-criteria summary."""
    leads: list[Lead] = field(default_factory=list)
    bounds: list[Bound] = field(default_factory=list)
    published: dict[str, Any] = field(default_factory=dict)

    @property
    def named_metrics(self) -> set[str]:
        """Those that it names outside its bounds. A run of a few methods or cases may record only some."""
        shown = (*self.tables, *self.figures, *self.criteria)
        names = [self.ranking.metric, *self.ranking.beside, *self.lower_is_better, *self.without_direction]
        return {
            *COSTS,
            *names,
            *(name for own in shown for name in own.get("metrics", [own.get("metric", "")])),
        }

    def limits(self, metric: str) -> tuple[float, float]:
        """The values that it can take, where that is known. Intervals end there."""
        if metric in (*_SHARES, *self.shares):
            return 0, 1
        if metric in ("ari", "ami", "correlation"):
            return -1, 1
        return 0 if metric in _ERRORS else -math.inf, math.inf

    def sign(self, metric: str) -> int:
        """1 if more is better, else -1."""
        return -1 if metric in (*COSTS, *self.lower_is_better) else 1

    def published_value(self, metric: str, dataset: str, method: str) -> float | None:
        table = self.published.get(metric, {})
        value = dict(zip(table.get("methods", ()), table.get(dataset, ()), strict=False)).get(
            method, math.nan
        )
        return None if math.isnan(value) else value


def read_experiment(path: Path, name: str, base: Experiment | None = None) -> Experiment:
    """A file without a `kind` holds only changes to `base`."""
    try:
        with open_text(path) as file:
            text = file.read()
        fields = tomllib.loads(text)
        if base and "kind" not in fields:
            inherited = tomllib.loads(base.text) | {"self_contained": base.self_contained}
            text = tomli_w.dumps(fields := _overridden(inherited, fields))
        fields["profiles"] = _profiles(fields["profiles"])
        fields["ranking"] = _built(Ranking, fields["ranking"])
        fields["leads"] = [_built(Lead, lead) for lead in fields.get("leads", ())]
        fields["bounds"] = [_built(Bound, bound) for bound in fields.get("bounds", ())]
        if fields["kind"] not in KINDS:
            raise ValueError(f"kind is {fields['kind']!r}; choose from {', '.join(KINDS)}")
        return _built(Experiment, {"name": name, "text": text, **fields})
    except KeyError as error:
        raise InputError(f"{path} lacks {error}") from None
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: {str(error).replace('.__init__()', '')}") from None


def study_experiments(studies: Sequence[Study] = ()) -> dict[str, Experiment]:
    """By default those of our own study."""
    found: dict[str, Experiment] = {}
    for study in studies or [built_in_study()]:
        # The promise was made for the test that this study's own module replaces.
        found |= {name: replace(found[name], self_contained=False) for name in study.modules.keys() & found}
        found |= {
            name: read_experiment(path, name, found.get(name)) for name, path in study.definitions.items()
        }
    return found


def _overridden(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key. A bound, figure or table joins the others, or replaces those of its claim or title."""
    merged = {**base, **changes}
    for key in base.keys() & changes.keys():
        if isinstance(base[key], dict) and isinstance(changes[key], dict):
            merged[key] = _overridden(base[key], changes[key])
        elif (name := _BLOCK_NAMES.get(key)) and changes[key]:
            replaced = {block.get(name) for block in changes[key]}
            merged[key] = [*(block for block in base[key] if block[name] not in replaced), *changes[key]]
    return merged


def _profiles(given: Mapping[str, Any]) -> dict[str, Profile]:
    """One that is left out is the same as the next smaller."""
    if unknown := given.keys() - {*PROFILES}:
        raise ValueError(f"there is no profile {min(unknown)}; choose from {', '.join(PROFILES)}")
    profiles, fields = {}, given["quick"]
    for name in PROFILES:
        profiles[name] = _built(Profile, fields := given.get(name, fields))
    return profiles


def _built(kind: type[Part], fields: Mapping[str, Any]) -> Part:
    """A number in quotes, or a word where a list belongs, would otherwise fail far from its line."""
    for name, hint in get_type_hints(kind).items():
        options = get_args(hint) if isinstance(hint, UnionType) else (hint,)
        allowed = tuple((int, float) if own is float else get_origin(own) or own for own in options)
        if name in fields and not isinstance(fields[name], allowed):
            raise TypeError(f"{name} is {fields[name]!r}, and must be of the type {options[0].__name__}")
    return kind(**fields)
