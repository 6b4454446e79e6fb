"""Finds the layouts of a kind of file: the user's own, and then the shipped ones."""

import os
from pathlib import Path

SHIPPED = Path(__file__).with_name("layouts")


def own_folder() -> Path:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(os.environ.get("CLOUDLETCHAIN_LAYOUTS") or config / "cloudletchain" / "layouts")


def layout_paths(kind: str) -> list[Path]:
    return [
        path for root in (own_folder(), SHIPPED) for path in sorted(root.glob(f"{kind}/*.toml"))
    ]
