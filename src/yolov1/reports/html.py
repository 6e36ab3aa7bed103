"""The parts that every page is made of. Plain strings are always escaped; only `Html` is taken as markup."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from PIL import Image

ASSETS = Path(__file__).with_name("assets")
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


class Html(str):
    """Markup that is safe as it stands."""


def join(parts: Iterable[object]) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(str(part)) for part in parts))


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """An element. `class_` gives class and `aria_label` gives aria-label; None leaves an attribute out."""
    named = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{named}>" + ("" if name in ("img", "meta", "link") else f"{join(children)}</{name}>"))


def asset(name: str) -> Html:
    return Html((ASSETS / name).read_text(encoding="utf-8"))


def page(title: str, subtitle: str, *body: Html, head: Sequence[Html] = ()) -> str:
    """One file that loads nothing from anywhere."""
    metas = [
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("link", rel="icon", href="data:,"),
    ]
    top = tag("head", *metas, tag("title", title), tag("style", asset("page.css")), *head)
    return "<!doctype html>\n" + tag(
        "html", top, tag("body", tag("header", tag("h1", title), tag("p", subtitle)), tag("main", *body)), lang="en"
    )


def cards(*children: Html) -> Html:
    return tag("div", *children, class_="cards")


def column(*children: Html) -> Html:
    """Cards that share one place, one above the other."""
    return tag("div", *children, style="display:grid;gap:16px;grid-template-columns:minmax(0,1fr)")


def card(title: str, note: str, *children: object, wide: bool = False) -> Html:
    heading = [tag("h2", title), tag("p", note, class_="note")] if title else []
    return tag("section", *heading, *children, class_="card wide" if wide else "card")


def figures(values: dict[str, str]) -> Html:
    return tag(
        "div", *(tag("div", tag("b", value), tag("span", name)) for name, value in values.items()), class_="figures"
    )


def table(header: Sequence[object], rows: Iterable[Sequence[object]], kind: str = "rows") -> Html:
    body = (
        tag(
            "tr", *(cell if str(cell).startswith("<td") and isinstance(cell, Html) else tag("td", cell) for cell in row)
        )
        for row in rows
    )
    top = [tag("tr", *(tag("th", title) for title in header))] if header else []
    return tag("div", tag("table", *top, *body, class_=kind), class_="scroll", tabindex=0)


def data_address(image: Image.Image, longest: int, quality: int = 80) -> str:
    """An image, no larger than `longest`, as a JPEG inside an address."""
    small, data = image.copy(), io.BytesIO()
    small.thumbnail((longest, longest))
    small.save(data, "JPEG", quality=quality)
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()


def gallery(pictures: Iterable[tuple[Image.Image, str]], least: int = 250) -> Html:
    items = [
        tag("figure", tag("img", src=data_address(image, 2 * least), alt=text), tag("figcaption", text))
        for image, text in pictures
    ]
    return tag("div", *items, class_="tiles", style=f"--least:{least}px") if items else tag("p", "None.", class_="note")
