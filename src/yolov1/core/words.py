"""Numbers and lists, formatted for people to read."""

from collections.abc import Sequence


def counted(number: float, noun: str) -> str:
    return f"{number:,.12g} {noun}{'' if number == 1 else 'es' if noun.endswith(('x', 's')) else 's'}"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}"


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def listed(items: Sequence[str], most: int = 20) -> str:
    return ", ".join(map(shortened, items[:most])) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def shortened(text: str, most: int = 300) -> str:
    """Text without its middle if it is too long, so that a message never repeats a huge input."""
    return text if len(text) <= most else f"{text[: most // 2]}...{text[3 - most // 2 :]}"
