"""What the harness knows of a method without importing it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cellarena.plugins.declare import Traits
from cellarena.plugins.discovery import Source

SLOW_SECONDS = 60

_GPU_PACKAGE = re.compile(r"torch|jax|tensorflow|cupy|cuml|rapids|triton|xgboost|onnxruntime|.*(cuda|gpu)")


@dataclass(frozen=True)
class Method:
    name: str
    kind: str
    description: str = ""
    traits: Traits = field(default_factory=Traits)
    source: Source | None = None
    """None for an experiment's own control, which sees the truth and is no plugin."""
    code_hash: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
    missing: tuple[str, ...] = ()
    """Required packages that are not installed."""
    problem: str | None = None
    """Why the plugin cannot be used at all."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The parameters that a variant may set, with their default values."""
    arguments: tuple[str, ...] = ()
    """All that its function names, such as `expected_rate`."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """What makes this a variant: its values that differ from the defaults."""
    seeds: int | None = None
    """Set where a variant runs with fewer seeds than its profile has."""

    @property
    def label(self) -> str:
        """The name in test ids and rankings, such as `autoencoder(depth=2,width=64)`."""
        values = ",".join(f"{name}={value}" for name, value in self.params.items())
        return f"{self.name}({values})" if values else self.name

    @property
    def key(self) -> tuple[str, str, str]:
        """Tells apart the plugins that one process may hold: two tasks can each have a method of one name."""
        return self.kind, self.name, self.code_hash

    @property
    def slow(self) -> bool:
        return self.traits.cost > SLOW_SECONDS

    @property
    def may_use_gpu(self) -> bool:
        """A script's environment does not always tell."""
        return any(map(_GPU_PACKAGE.match, self.versions)) or bool(self.source and self.source.is_command)

    @property
    def install_hint(self) -> str:
        needs = f"needs {', '.join(self.missing)}"
        if self.traits.extra:
            return f'{needs}: install the extra with pip install ".[{self.traits.extra}]"'
        if self.source and self.source.is_command:
            return f"{needs}, in the environment of its command"
        return f"{needs}: pip install {' '.join(self.missing)}"
