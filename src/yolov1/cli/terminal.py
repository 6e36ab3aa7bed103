"""Progress, tables and notes. Standard output carries results; all else goes to standard error."""

import sys
from collections.abc import Generator, Iterable, Sequence
from itertools import zip_longest


def note(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(message: object) -> None:
    note(f"warning: {message}")


def with_progress[T](items: Iterable[T], total: int | None) -> Generator[T]:
    """The items, under a progress bar if there are many and a person is watching."""
    if not sys.stderr.isatty() or (total is not None and total <= 8):
        yield from items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        yield from progress.track(items, total, description="Detecting")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], footer: Sequence[object] = ()) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE, show_footer=bool(footer), show_edge=False)
    for position, (title, total) in enumerate(zip_longest(header, footer, fillvalue="")):
        table.add_column(Text(title), Text(str(total)), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    Console().print(table)
