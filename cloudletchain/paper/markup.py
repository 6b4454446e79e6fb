"""Plots and tables as HTML that needs no other file."""

from html import escape

from cloudletchain.paper.tables import Table


def _cell(text: str) -> str:
    first, _, second = escape(text).partition("\n")
    return f"<td>{first}<br><small>{second}</small></td>" if second else f"<td>{first}</td>"


def table(shown: Table) -> str:
    lines = ["".join(f"<th>{escape(each)}</th>" for each in shown.headers)]
    lines += ["".join(map(_cell, row)) for row in shown.rows]
    body = "\n".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table><caption>{escape(shown.title)}</caption>\n{body}</table>"
