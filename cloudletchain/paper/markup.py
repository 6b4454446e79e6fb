"""Plots and tables as HTML that needs no other file."""

import base64
import io
from html import escape

from matplotlib.figure import Figure

from cloudletchain.paper.tables import Table


def image(figure: Figure, description: str) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(drawn := io.BytesIO(), format="png", dpi=120, metadata={"Software": None})
    encoded = base64.b64encode(drawn.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{encoded}">'


def _cell(text: str) -> str:
    first, _, second = escape(text).partition("\n")
    return f"<td>{first}<br><small>{second}</small></td>" if second else f"<td>{first}</td>"


def table(shown: Table) -> str:
    lines = ["".join(f"<th>{escape(each)}</th>" for each in shown.headers)]
    lines += ["".join(map(_cell, row)) for row in shown.rows]
    body = "\n".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table><caption>{escape(shown.title)}</caption>\n{body}</table>"
