"""What to use for which purpose, and how sure that is. The terminal, the page and the leaderboard open with it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from cellarena.report.board import DOING_NOTHING, Board, split_by_input, without_grids
from cellarena.report.ranking import Contest, Standing
from cellarena.report.table import Cell, Table, listed, sentence, shown, spoken

_HARM = 0.1
"""A loss of this share of what doing nothing gets is named even where a few data sets cannot prove it."""
_MOST_NAMES = 3
HOW_SURE = (
    "A clear lead is larger than the noise between data sets, or between seeds where there is one data set. A tie is "
    "no proof that methods are equal: a few data sets can show only a large lead."
)


@dataclass(frozen=True)
class Harm:
    """An experiment in which a method does worse than doing nothing."""

    board: Board
    text: str
    is_repeated: bool
    """Seen on several data sets or seeds. One run proves nothing, so it is named but changes no advice."""


@dataclass(frozen=True)
class Advice:
    """What one ranking says. `related` are the boards of its task, where its winner may do harm."""

    board: Board
    related: Sequence[Board] = ()

    @cached_property
    def contest(self) -> Contest:
        return Contest(self.board)

    @cached_property
    def rivals(self) -> list[Standing]:
        passing = {record.method for record in self.contest.board.records if record.status == "passed"}
        return [
            own
            for own in self.contest.standings()
            if own.method in passing and own.method in self.contest.rivals
        ]

    @property
    def tied(self) -> list[str]:
        """With the first."""
        return [own.method for own in self.rivals[1:] if own.rank == 1]

    @property
    def best(self) -> list[str]:
        """Several, if their means are equal."""
        return [own.method for own in self.rivals if math.isclose(own.mean or 0, self.rivals[0].mean or 0)]

    @property
    def purpose(self) -> str:
        purpose = self.board.experiment.purpose
        return sentence(f"{purpose} {self.board.side}".strip() if purpose else self.board.experiment.title)

    @property
    def choice(self) -> str:
        if not self.rivals:
            return "no answer"
        first, nothing = self.rivals[0].method, _doing_nothing(self.contest)
        if nothing and not _is_better(self.contest, first, nothing):
            return "no method: leave the data as they are"
        if nothing and not self.contest.untested and not self.contest.leads(first, nothing):
            return _some([*self.best[:_MOST_NAMES], "no method"], "or")
        return _some(self.best, "or")

    @property
    def use(self) -> str:
        """The choice, with a caution beside a method that does harm elsewhere."""
        if not any(harm.is_repeated for harm in self.harms):
            return self.choice
        first = self.rivals[0].method
        return f"{first} (for this alone){self.choice.removeprefix(first)}"

    @property
    def certainty(self) -> str:
        """In a few words."""
        contest = self.contest
        if not self.rivals:
            return "no result"
        first, nothing = self.rivals[0].method, _doing_nothing(contest)
        if contest.untested:
            strength = "not tested"
        elif nothing and not _is_better(contest, first, nothing):
            strength = "clear lead" if contest.leads(nothing, first) else "no method gains"
        elif nothing and not contest.leads(first, nothing):
            strength = "no clear gain"
        else:
            strength = (
                "no rival ran"
                if len(self.rivals) == 1
                else "best mean, but a tie"
                if self.tied
                else "clear lead"
            )
        return f"{strength}, on {contest.units}" + " (simulated)" * self.board.simulated

    @property
    def verdict(self) -> str:
        """Who wins and by how much, in sentences."""
        if not self.rivals:
            return "No method has a result on every case."
        contest, (first, *others) = self.contest, self.rivals
        mean, metric = f"a {'geometric ' * contest.is_cost}mean", spoken(contest.metric)
        is_plural = metric.endswith("s")
        value = (
            f"{mean} of {shown(first.mean)} {metric}"
            if is_plural
            else f"{mean} {metric} of {shown(first.mean)}"
        )
        if not others:
            rivals = "has a result on every case" if contest.lacking else "ran"
            text = f"{first.method} has {value}, and no rival {rivals}."
        elif len(self.best) > 1:
            text = f"{_some(self.best)} do equally well, with {value}."
            if close := [method for method in self.tied if method not in self.best]:
                text += f" They cannot be told from {_some(close)}."
        elif contest.untested:
            text = f"{first.method} has {value}, and the next best, {others[0].method}, has {shown(others[0].mean)}."
        elif self.tied:
            second = shown(others[0].mean)
            margin = (
                ", barely ahead of the next"
                if second == shown(first.mean)
                else f" against {second} for the next"
            )
            text = (
                f"{first.method} does best, with {value}{margin}, but cannot be told from {_some(self.tied)}."
            )
        else:
            text = (
                f"{first.method} has {value}, clearly ahead of {others[0].method} at {shown(others[0].mean)}."
            )
            if erratic := [own.method for own in others if not contest.leads(first.method, own.method)]:
                text += f" Its lead over {_some(erratic)} is larger, but too unsteady to prove."
        if others and contest.untested:
            text += f" This is not tested, as {contest.untested}."
        if nothing := _doing_nothing(contest):
            how = "gives" if _is_better(contest, first.method, nothing) else "is at least as good, with"
            text += f" Doing nothing {how} {shown(contest.mean(contest.values[nothing]))}."
        return text + self._design(first.method)

    @cached_property
    def harms(self) -> list[Harm]:
        """Of the method that it advises."""
        if not self.rivals or not self.choice.startswith(first := self.rivals[0].method):
            return []
        return self._harms_of(first)

    @cached_property
    def warning(self) -> str:
        if not self.harms:
            return ""
        places = "; ".join(harm.text for harm in self.harms)
        text = f"Beware: {self.rivals[0].method} does worse than doing nothing in {places}."
        if repeated := [Contest(harm.board) for harm in self.harms if harm.is_repeated]:
            tried = [method for method in self.tied if all(own.has_every_case(method) for own in repeated)]
            if harmless := [method for method in tried if not self._harms_of(method)]:
                text += (
                    f" No such harm shows with {_some(harmless, 'or')}, which cannot be told from it here."
                )
        return text

    def _harms_of(self, method: str) -> list[Harm]:
        others = [board for board in self.related if board.experiment.name != self.board.experiment.name]
        return [harm for board in _best_data(others) if (harm := _harm(board, method))]

    def _design(self, method: str) -> str:
        designed = {
            record.dataset for record in self.contest.board.by_method()[method] if record.designed_on_dataset
        }
        if not designed:
            return ""
        share = (
            "these data" if designed >= {*self.contest.datasets} else f"{len(designed)} of these data sets"
        )
        return f" {method} was designed on {share}, so expect less elsewhere."


def opening(boards: Sequence[Board]) -> list[Board]:
    """Those of one task whose rankings come first: its headlines, and those that have nothing but a ranking.

    Without a headline, all do.
    """
    if not any(board.experiment.headline for board in boards):
        return list(boards)
    return [board for board in boards if board.experiment.headline or not board.experiment.figures]


def advice(boards: Sequence[Board]) -> Iterator[Advice]:
    """`boards` are one task's. If none names a purpose, each that is measured against doing nothing has one.

    A grid of variants is left out, since the best of many is partly the luckiest.
    """
    named = any(board.experiment.purpose for board in boards)
    first = {board.experiment.name for board in opening(boards)}
    for board in _best_data(boards):
        has_purpose = (
            board.experiment.purpose
            if named
            else DOING_NOTHING & {*board.by_method()} and board.experiment.criteria
        )
        if has_purpose or board.experiment.name in first:
            yield from (Advice(side, boards) for side in split_by_input(without_grids(board)))


def advice_table(title: str, boards: Sequence[Board]) -> Table:
    rows: list[list[Cell]] = [
        [
            own.purpose,
            own.use,
            sentence(own.certainty),
            f"{own.verdict}\n{own.warning}".strip(),
        ]
        for own in advice(boards)
    ]
    return Table(title, ["purpose", "use", "how sure", "why"], rows, wraps=True)


def _some(names: Sequence[str], word: str = "and") -> str:
    few = (
        names
        if len(names) <= _MOST_NAMES + 1
        else [*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES} others"]
    )
    return listed(few, word)


def _best_data(boards: Sequence[Board]) -> list[Board]:
    """Each experiment once: on real data, if it ran on any."""
    real = {board.experiment.name for board in boards if not board.simulated}
    return [board for board in boards if not (board.simulated and board.experiment.name in real)]


def _doing_nothing(contest: Contest) -> str | None:
    return None if contest.is_cost else next(filter(contest.has_every_case, sorted(DOING_NOTHING)), None)


def _is_better(contest: Contest, first: str, second: str) -> bool:
    ours, theirs = (contest.mean(contest.values[method]) or 0 for method in (first, second))
    return contest.board.experiment.sign(contest.metric) * (ours - theirs) > 0


def _harm(board: Board, method: str) -> Harm | None:
    contest = Contest(board)
    if not (nothing := _doing_nothing(contest)) or not contest.has_every_case(method):
        return None
    own, without = (contest.mean(contest.values[name]) or 0 for name in (method, nothing))
    is_proven = not contest.untested and contest.leads(nothing, method)
    if not _is_better(contest, nothing, method) or not (
        is_proven or abs(own - without) > _HARM * abs(without)
    ):
        return None
    values = f"{spoken(contest.metric)} {shown(own)} against {shown(without)}"
    values += ", simulated" * board.simulated + ", in one run only" * bool(contest.untested)
    return Harm(board, f"“{board.experiment.title}” ({values})", not contest.untested)
