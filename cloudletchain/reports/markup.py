"""Builds a report's HTML. Any value that is not `Html` goes in as text."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import NamedTuple

FRAME = Path(__file__).with_name("frame.html")


class Html(str):
    """Markup that this package has made."""


class Table(NamedTuple):
    """For a page and the terminal alike. On a page, a cell's second line is small print."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    # So many hold words, and the rest numbers.
    text_columns: int = 1


def _markup(value: object) -> str:
    return value if isinstance(value, Html) else escape(str(value))


def element(name: str, *children: object, **attributes: str) -> Html:
    """An attribute that is a Python keyword takes a trailing underscore."""
    given = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{given}>{''.join(map(_markup, children))}</{name}>")


def joined(parts: Iterable[object]) -> Html:
    return Html("\n".join(map(_markup, parts)))


def bullets(items: Iterable[str]) -> Html:
    return element("ul", joined(element("li", item) for item in items))


def table(shown: Table) -> Html:
    def cell(name: str, column: int, text: str) -> Html:
        first, _, second = (text, "", "") if isinstance(text, Html) else text.partition("\n")
        small_print = (Html("<br>"), element("small", second)) if second else ()
        alignment = {"class_": "words"} if column < shown.text_columns else {}
        return element(name, first, *small_print, **alignment)

    def line(name: str, cells: Sequence[str]) -> Html:
        return element("tr", *(cell(name, column, text) for column, text in enumerate(cells)))

    caption = [element("caption", shown.title)] if shown.title else []
    rows = (line("td", [*row, *[""] * (len(shown.headers) - len(row))]) for row in shown.rows)
    lines = [*caption, line("th", shown.headers), *rows]
    return element("div", element("table", joined(lines)), class_="scrolls")


def _filled(template: Path, **values: object) -> Html:
    text = template.read_text(encoding="utf-8")
    return Html(Template(text).substitute({name: _markup(each) for name, each in values.items()}))


def page(title: str, template: Path, /, **values: object) -> str:
    return _filled(FRAME, title=title, body=_filled(template, **values))
