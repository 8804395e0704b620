"""Whether a reference fits a query, judged from the counts alone, so that it holds for any annotator."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from cellarena.annotation.transfer import Transfer
from cellarena.base.arrays import Counts, Floats, Ints
from cellarena.base.text import counted
from cellarena.numerics.matrix import library_sizes, take_genes, top_genes, transposed_times
from cellarena.numerics.pca import leading_directions
from cellarena.numerics.type_profiles import Pseudobulk, enrichment

_MOST_CELLS, _MOST_GENES, _COMPONENTS, _GROUPS, _DECOYS = 1500, 4000, 5, 5, 30
SURE, _LIKELY = 4.5, 3  # standard errors
_CLOSE_PROFILE, _WELL_EXPLAINED = 0.3, 0.15
_ONE_POPULATION, _POPULATIONS, _HARDLY_EXPRESSED = 1.5, 2.5, 0.05
_FEW_CELLS, _SMALL_SHARE, _FEW_COUNTS = 20, 0.01, 50_000


@dataclass(frozen=True)
class Fit:
    """How some cells, of gene activity or RNA, compare with the reference."""

    genes: int
    counts: float
    level: float
    """The correlation of the genes' log totals."""
    profile: float = 0
    """Beyond that, the best correlation of the totals with one type's enrichment."""
    contrast: float = 0
    """By how many standard errors the cells vary more along the types' contrasts than along decoys."""
    strengths: Floats = field(default_factory=lambda: np.zeros(2))
    """The variances of the cells' principal components, over the largest that noise gives."""
    explained: float = 0
    """The share of those components that the types' contrasts explain."""
    expressed: float = 0
    """The correlation of a gene's part in those components with its expression in the type that has most."""
    scarce_types: tuple[int, ...] = ()
    """If most cells resemble types of which the reference has next to none, those types."""

    @property
    def shows_nothing(self) -> bool:
        """One population, or few counts, may have only totals to show. Others must also differ as the types do."""
        root, alike = np.sqrt(self.genes), self.strengths[0] < _ONE_POPULATION
        level = max(self.level * root / SURE, (self.level * root + self.contrast) / np.sqrt(2) / _LIKELY)
        return bool(
            self.contrast < SURE
            and self.profile * root < (_LIKELY if alike else SURE)
            and not (level > 1 and (alike or self.counts < _FEW_COUNTS))
        )

    @property
    def is_clear(self) -> bool:
        """Whether the cells plainly differ as the types do, or plainly resemble one."""
        return self.contrast > SURE or self.profile > _CLOSE_PROFILE

    @property
    def has_other_populations(self) -> bool:
        """Any two tissues share their housekeeping genes, so a weak agreement beside strong differences is none."""
        if self.explained > _WELL_EXPLAINED or self.profile > _CLOSE_PROFILE:
            return False
        first, second = self.strengths[:2] > _POPULATIONS
        return bool(
            (first and self.expressed * np.sqrt(self.genes) < -_LIKELY)
            or (second and self.expressed < _HARDLY_EXPRESSED)
        )


def fits(given: Transfer) -> dict[str, Fit]:
    """Of the bridge's RNA and of the query's gene activity, as far as there are any. One type leaves nothing to fit."""
    parts = {"bridge": given.bridge and given.bridge.rna, "query": given.activity}
    return {
        part: measure_fit(given, counts)
        for part, counts in parts.items()
        if counts is not None and len(given.types) > 1
    }


def misfit(given: Transfer, measured: Mapping[str, Fit] | None = None) -> str | None:
    """Why the reference does not fit, or None. A weak match passes, and so does one of a few types only."""
    for part, found in (measured or fits(given)).items():
        if found.scarce_types:
            sizes = np.bincount(given.labels)
            named = ", ".join(
                f"{given.types[t]} ({counted(int(sizes[t]), 'cell')})" for t in found.scarce_types
            )
            return f"most of the {part} resembles only types that the reference barely has: {named}"
        if found.has_other_populations:
            return (
                f"the reference's types explain {found.explained:.0%} of the differences between the {part}'s "
                "cells, and hardly express the genes that mark them"
            )
        # A bridge that fits can label a query whose gene activity is too faint to show anything.
        if found.shows_nothing and (part == "bridge" or not given.bridge):
            return f"neither the {part}'s totals nor the differences between its cells follow the reference's genes"
    return None


def measure_fit(given: Transfer, counts: Counts) -> Fit:
    """`counts` are cells × the reference's genes. A sample of them is enough."""
    rng = np.random.default_rng(0)
    counts = counts[rng.permutation(np.flatnonzero(library_sizes(counts)))[:_MOST_CELLS]]
    by_type = transposed_times(given.reference, given.memberships).astype(np.float64)
    level, enriched, totals = by_type.sum(axis=1), enrichment(by_type), _totals(counts)
    markers = top_genes(np.sqrt(level) * enriched.var(axis=1), _MOST_GENES // 2)

    def resemblance(cells: Counts) -> Floats:
        return Pseudobulk(_totals(cells)[markers], level[markers], enriched[markers]).correlations(
            enriched[markers]
        )

    found = Fit(
        len(markers), totals.sum(), _correlation(np.log1p(totals), np.log1p(level)), resemblance(counts).max()
    )
    genes = top_genes(totals, min(_MOST_GENES, int(np.count_nonzero(totals))))
    if min(len(genes), counts.shape[0]) < 2 * _COMPONENTS:
        return found
    residuals = _residuals(take_genes(counts, genes).toarray())
    scores, loadings = leading_directions(
        partial(np.matmul, residuals),
        partial(np.matmul, residuals.T),
        residuals.shape,
        _COMPONENTS,
        seed=0,
        passes=4,
    )
    strengths = scores.var(axis=0) / (1 + np.sqrt(len(genes) / len(residuals))) ** 2
    excess = np.maximum(strengths - 1, 0.01)
    contrasts = _contrasts(
        enriched[genes], totals[genes] / (1 + totals[genes] / len(residuals)), given.shares
    )
    trend = np.vander(np.log(totals[genes]), 3)
    highest = np.log1p(level[genes]) + enriched[genes].max(axis=1)

    groups = [resemblance(counts[rows]) for rows in np.array_split(np.argsort(scores[:, 0]), _GROUPS)]
    scarce = (np.bincount(given.labels) < _FEW_CELLS) & (given.shares < _SMALL_SHARE)
    nearest = [int(own.argmax()) for own in groups if own.max() > _CLOSE_PROFILE and scarce[own.argmax()]]
    return replace(
        found,
        contrast=_lead_over_decoys(residuals, contrasts[:, :_COMPONENTS], rng),
        strengths=strengths,
        explained=float(np.average(np.square(contrasts.T @ loadings).sum(axis=0), weights=excess)),
        expressed=_correlation(_beyond(trend, np.sqrt(loadings**2 @ excess)), _beyond(trend, highest)),
        scarce_types=tuple(sorted(set(nearest))) if len(nearest) > _GROUPS / 2 else (),
    )


def marker_agreement(given: Transfer, labels: Ints) -> Floats:
    """Labels × types: how the gene activity of each label's cells correlates with each type's markers.

    Both are taken against the whole, so a label's row is NaN unless it has cells and other labels have too.
    """
    assert given.activity is not None
    expression = transposed_times(given.reference, given.memberships).astype(np.float64)
    activity = transposed_times(given.activity, np.eye(len(given.types), dtype=np.float32)[labels])
    enriched = enrichment(expression)
    markers = top_genes(np.sqrt(expression.sum(axis=1)) * enriched.var(axis=1), _MOST_GENES // 2)
    sides = [own[markers] - own[markers].mean(axis=0) for own in (enrichment(activity + 1e-9), enriched)]
    ours, theirs = (own / (np.linalg.norm(own, axis=0) + 1e-9) for own in sides)
    sizes = np.bincount(labels, minlength=len(given.types))
    return np.where(((sizes > 0) & (sizes < len(labels)))[:, None], ours.T @ theirs, np.nan)


def _totals(counts: Counts) -> Floats:
    return np.asarray(counts.sum(axis=0), np.float64).ravel()


def _contrasts(enriched: Floats, precision: Floats, shares: Floats) -> Floats:
    """Orthonormal directions in which the types would move the residuals, the strongest first.

    There are at most one for 50 genes, or many types would explain much by chance alone.
    """
    moves = np.sqrt(precision)[:, None] * (enriched - np.average(enriched, 0, precision)) * np.sqrt(shares)
    directions = np.linalg.svd(moves, full_matrices=False)[0]
    return directions[:, : min(len(shares) - 1, len(enriched) // 50 + 1)].astype(np.float32)


def _lead_over_decoys(residuals: Floats, contrasts: Floats, rng: np.random.Generator) -> float:
    """A decoy has the same genes, with random signs."""
    signs = np.append(np.ones((1, len(contrasts))), rng.choice([-1, 1], (_DECOYS, len(contrasts))), axis=0)
    directions = np.hstack([contrasts * own[:, None] for own in signs.astype(np.float32)])
    true, *decoys = np.log(
        np.square(residuals @ directions).mean(axis=0).reshape(len(signs), -1).mean(axis=1) + 1e-9
    )
    return float((true - np.mean(decoys)) / (np.std(decoys) + 1e-9))


def _residuals(counts: Floats) -> Floats:
    """Clipped Pearson residuals with unit variance, less what follows a cell's depth."""
    depth = counts.sum(axis=1, keepdims=True) + 1e-3
    expected = depth * (counts.sum(axis=0) / depth.sum())
    residuals = np.clip((counts - expected) / np.sqrt(expected + expected**2 / 2), -4, 4)
    residuals = _beyond(np.hstack([np.ones_like(depth), np.sqrt(depth), np.log1p(depth)]), residuals)
    return residuals / (residuals.std(axis=0) + 1e-6)


def _beyond(design: Floats, values: Floats) -> Floats:
    """What a linear regression on `design` leaves."""
    basis = np.linalg.qr(design)[0]
    return values - basis @ (basis.T @ values)


def _correlation(first: Floats, second: Floats) -> float:
    """Zero where either is constant."""
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))
