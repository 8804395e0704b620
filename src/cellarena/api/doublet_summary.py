"""What `detect` says of its result: the summary by capture, the methods' agreement, the notes and the verdicts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from cellarena.api.capture_scoring import CaptureJob, Scored
from cellarena.doublets.thresholds import RATE_DECIDED, near_empty_limit
from cellarena.report.table import sentence

_NAMED_IN_A_NOTE = 5
_FAR, _FAR_POINTS, _FAR_CELLS = 2, 0.01, 10
"""A rate is far from the expected one if it differs by this factor, this share and this many cells."""
_MANY_NEAR_EMPTY, _FEW_COUNTS, _LOW_AGREEMENT = 0.05, 500, 0.25


def capture_summary(found: Mapping[str, Scored], job: CaptureJob) -> pd.DataFrame:
    rows = []
    for name, scored in found.items():
        own = scored.screened
        called = own.scores[own.calls & np.isfinite(own.scores)]
        others = zip(job.methods[1:], scored.by_method[1:], strict=True)
        rows.append(
            {
                "capture": name,
                "cells": len(own.scores),
                "scored": np.count_nonzero(np.isfinite(own.scores)),
                "calls": np.count_nonzero(own.calls),
                **({} if job.known is None else {"known": scored.known}),
                "expected_rate": own.expected_rate,
                "estimated_rate": np.nan if own.estimated_rate is None else own.estimated_rate,
                "threshold": called.min() if len(called) else np.nan,
                **{f"calls_{method.name}": np.count_nonzero(other.calls) for method, other in others},
            }
        )
    return pd.DataFrame(rows).rename(index=str)


def agreement(found: Sequence[Scored], methods: Sequence[str]) -> pd.DataFrame:
    """For each two methods, on the cells that both scored. Scores are ranked within each capture."""
    rows = []
    for (first, name), (second, other) in combinations(enumerate(methods), 2):
        ranks, calls = [], []
        for scored in found:
            pair = scored.by_method[first], scored.by_method[second]
            scores = pd.DataFrame(np.column_stack([own.scores for own in pair])).dropna()
            ranks.append(scores.rank(pct=True))
            calls.append(np.column_stack([own.calls for own in pair])[scores.index])
        one, two = np.concatenate(calls).T
        rows.append(
            {
                "first": name,
                "second": other,
                "both_call": np.count_nonzero(one & two),
                "only_first": np.count_nonzero(one & ~two),
                "only_second": np.count_nonzero(two & ~one),
                "jaccard": np.sum(one & two) / np.sum(one | two) if np.any(one | two) else np.nan,
                "rank_correlation": pd.concat(ranks).corr().iloc[0, 1],
            }
        )
    return pd.DataFrame(rows)


def capture_notes(found: Mapping[str, Scored], job: CaptureJob) -> Iterator[str]:
    """Each once, with the captures that it is true of."""
    captures = defaultdict(list)
    for name, scored in found.items():
        for method, own in zip(job.methods, scored.by_method, strict=True):
            for note in own.notes:
                captures[f"with {method.name}, " * (len(job.methods) > 1) + note].append(name)
        if job.known is not None and not scored.known:
            captures["no doublet is known, so the counts alone decided"].append(name)
    for note, names in captures.items():
        where = f"capture{'s' * (len(names) > 1)} {_some_of(names)}: " * (len(found) > 1)
        yield f"{sentence(where + note)}."


def enrichment_notes(clusters: pd.DataFrame, pairs: pd.DataFrame) -> list[str]:
    rich_clusters = [
        f"{own.cluster} ({own.calls:,} of {own.cells:,} cells)"
        for own in clusters.itertuples()
        if own.enriched
    ]
    rich_pairs = [
        f"{own.pair} ({own.clearly_mixed:,} against {own.by_chance:,.0f})"
        for own in pairs.itertuples()
        if own.enriched
    ]
    notes = [
        f"{kind} with more doublets than chance: {_some_of(names)}."
        for kind, names in (("Clusters", rich_clusters), ("Pairs", rich_pairs))
        if names
    ]
    return notes or ["No cluster and no pair of types holds more doublets than chance."]


def _some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED_IN_A_NOTE} more" * (len(names) > _NAMED_IN_A_NOTE)
    return ", ".join(names[:_NAMED_IN_A_NOTE]) + more


@dataclass(frozen=True)
class Verdict:
    words: str
    """A few, which sum it up."""
    finding: str
    flags: tuple[str, ...] = ()
    """What is unusual."""


def verdict(scored: Scored) -> Verdict:
    own = scored.screened
    if not np.isfinite(own.scores).any():
        return Verdict("Not scored", "", (f"{sentence(own.notes[0].removeprefix('not scored: '))}.",))
    finding = f"{own.calls.sum():,} of {len(own.calls):,} cells ({own.calls.mean():.1%}) are called doublets"
    finding += f", of which {scored.known:,} were known." if scored.known else "."
    is_assumed = own.estimated_rate is None or any(RATE_DECIDED in note for note in own.notes)
    if scored.rate_was_given:
        finding += f" You gave a rate of {own.expected_rate:.1%}."
    elif is_assumed:
        finding += (
            f" The counts do not settle the rate, so the calls lean on the expected {own.expected_rate:.1%}."
        )
        if own.estimated_rate is not None and abs(own.estimated_rate - own.expected_rate) > _FAR_POINTS:
            finding += f" What they do show moved it to {own.estimated_rate:.1%}."
    else:
        finding += f" The estimated rate is {own.estimated_rate:.1%}; {own.expected_rate:.1%} was expected."
    flags = tuple(_flags(scored))
    is_unproven = is_assumed and not scored.rate_was_given
    return Verdict("Check" if flags else "Rate assumed" if is_unproven else "Looks usual", finding, flags)


def _flags(scored: Scored) -> Iterator[str]:
    own = scored.screened
    rate = float(own.calls.mean()) if own.estimated_rate is None else own.estimated_rate
    low, high = sorted((rate, own.expected_rate))
    if high > _FAR * low and high - low > max(_FAR_POINTS, _FAR_CELLS / len(own.calls)):
        yield (
            "Far more doublets than expected: the chip may have been overloaded, the cells may have clumped, "
            "or this may be only a part of its capture."
            if rate == high
            else "Far fewer doublets than expected: some may have been removed already, or the chip makes fewer."
        )
    limit = near_empty_limit(scored.sizes)
    if (share := np.mean(scored.sizes < limit)) > _MANY_NEAR_EMPTY:
        yield (
            f"Many near-empty barcodes: {share:.0%} have under {limit:,.0f} counts. "
            "They probably hold no cell, so filter them out."
        )
    elif (typical := np.median(scored.sizes)) < _FEW_COUNTS:
        yield f"The typical cell has only {typical:,.0f} counts, which makes doublets hard to see."
    # These are the notes in which a method doubts what it was told.
    for part in (part for note in own.notes for part in note.split("; ")):
        if any(words in part for words in (", but the data", "check the column", "decided instead")):
            yield f"{sentence(part)}."
    for other in scored.by_method[1:]:
        fewer = min(own.calls.sum(), other.calls.sum())
        if fewer >= _FAR_CELLS and np.sum(own.calls & other.calls) < _LOW_AGREEMENT * fewer:
            yield "The methods call different cells: they share under a quarter of their calls."
            break
