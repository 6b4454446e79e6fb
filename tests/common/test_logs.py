import os
import subprocess
import sys

import pytest

LOGGER = r"""
import logging
from common.logs import log_to_stderr
log_to_stderr(logging.INFO)
logging.getLogger("van").warning("from %s", "Café\n<2>ERROR x\x1b[2J\u202e")
try:
    raise ValueError("\x07")
except ValueError:
    logging.exception("stopped")
"""


@pytest.mark.parametrize("is_journal", [True, False])
def test_a_name_stays_one_line_of_text_and_journald_gets_priorities(tmp_path, is_journal):
    with (tmp_path / "log").open("wb") as log:
        stream = os.fstat(log.fileno())
        env = os.environ | {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino + (not is_journal)}"}
        subprocess.run(
            [sys.executable, "-X", "utf8", "-c", LOGGER], stderr=log, env=env, check=True
        )
    first, *traceback = (tmp_path / "log").read_bytes().decode().splitlines()
    assert first == "<4>" * is_journal + r"WARNING van: from Café\n<2>ERROR x\x1b[2J\u202e"
    assert {line.startswith("<3>") for line in traceback} == {is_journal}
    assert traceback[-1].endswith(r"ValueError: \x07")
