"""A table, apart from how it is shown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

Cell = str | int | float | None

FEWER_CASES = "*: on fewer cases than the others, so not comparable"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()

    def holds_words(self, column: int) -> bool:
        """Such columns are set flush left, and numbers flush right."""
        return any(
            isinstance(cell, str) and cell[:1].isalpha()
            for row in self.rows
            for cell in row[column : column + 1]
        )


def shown(cell: Cell) -> str:
    if isinstance(cell, float):
        decimals = 3 if abs(cell) < 10 else 1 if abs(cell) < 100 else 0
        return f"{cell:z.{decimals}f}"
    return "-" if cell is None else str(cell)


def triangle(title: str, methods: Sequence[str], compare: Callable[[str, str], Cell]) -> Table:
    """`compare(row, column)` for each two methods, below the diagonal."""
    rows = [
        [method, *(compare(method, other) for other in methods[:index])]
        for index, method in enumerate(methods[1:], 1)
    ]
    return Table(title, ["method", *methods[:-1]], rows)
