from collections.abc import Callable
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[4] / "shared" / "data"


@pytest.fixture
def write(tmp_path: Path) -> Callable[..., Path]:
    def write_lines(*lines: str, name: str = "table.csv") -> Path:
        path = tmp_path / name
        path.write_bytes("".join(f"{line}\n" for line in lines).encode())
        return path

    return write_lines


@pytest.fixture
def published() -> Callable[[str], Path]:
    def find(name: str) -> Path:
        if not (SHARED_DATA / name).exists():
            pytest.skip(f"needs ../shared/data/{name}, which is not part of the repository")
        return SHARED_DATA / name

    return find
