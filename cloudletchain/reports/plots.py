"""A plot as an image inside a report."""

import base64
import io
from html import escape

from matplotlib.figure import Figure

from cloudletchain.reports.markup import Html

BLUE, PALE_BLUE, GREY = "#1f5fa8", "#8db8e2", "#a0a0a0"


def image(figure: Figure, description: str) -> Html:
    """With a legend of what its first axes label."""
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    figure.savefig(drawn := io.BytesIO(), format="png", dpi=150, metadata={"Software": None})
    encoded = base64.b64encode(drawn.getvalue()).decode()
    return Html(f'<img alt="{escape(description)}" src="data:image/png;base64,{encoded}">')
