"""Progress, tables and notes. Standard output carries results; all else goes to standard error."""

import sys
from collections.abc import Generator, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def note(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


def with_progress(items: Iterable[T], description: str, total: int | None) -> Generator[T, None, None]:
    """The items, under a progress bar if there are many and a person is watching."""
    if not sys.stderr.isatty() or (total is not None and total <= 8):
        yield from items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as progress:
        yield from progress.track(items, total, description=description)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], last_is_total: bool = False) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    body = [[Text(str(cell)) for cell in row] for row in rows]
    table = Table(box=box.SIMPLE, show_footer=last_is_total, show_edge=False)
    totals = body.pop() if last_is_total else [Text()] * len(header)
    for position, (title, total) in enumerate(zip(header, totals, strict=True)):
        table.add_column(Text(title), total, justify="right" if position else "left")
    for row in body:
        table.add_row(*row)
    Console().print(table)
