"""`evaluate --paper`: the station paper's experiments, beside the figures that it prints."""

from cloudletchain.paper.result import PaperResult
from cloudletchain.paper.run import run_paper
from cloudletchain.paper.views import paper_view

__all__ = ["PaperResult", "paper_view", "run_paper"]
