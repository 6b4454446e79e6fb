"""A plot as an image inside a self-contained page."""

import base64
import io
from html import escape

from matplotlib.figure import Figure


def image(figure: Figure, description: str) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(drawn := io.BytesIO(), format="png", dpi=120, metadata={"Software": None})
    encoded = base64.b64encode(drawn.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{encoded}">'
