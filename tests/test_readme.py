"""Every command in the README is run by some test, from the README's own text."""

import re

from tests.support import REPOSITORY, readme
from tests.support.mosquitto import require_mosquitto
from tests.support.processes import cli


def run_by_nothing(commands):
    sources = "".join(path.read_text() for path in REPOSITORY.glob("tests/**/test_*.py"))
    starts = re.findall(r'readme\.arguments\("([^"]+)"\)', sources)
    tested = [words for start in starts for words in readme.starting_with(start, commands)]
    # No test can run `make test`, but CI does.
    targets = re.search(r"^make (.*)", (REPOSITORY / ".ci/run").read_text(), re.M)[1].split()
    return [words for words in commands if words not in tested + [["make", t] for t in targets]]


def test_no_command_is_left_out():
    assert readme.COMMANDS
    assert run_by_nothing(readme.COMMANDS) == []


def test_no_block_escapes_under_another_name():
    """The walk-through runs the one `bash` block whole."""
    fences = re.findall(r"^ *```(.*)", (REPOSITORY / "README.md").read_text(), re.M)
    assert [kind for kind in fences[::2] if kind not in ("sh", "toml", "text")] == ["bash"]
    assert "```bash" in (REPOSITORY / "tests/end_to_end/test_walk_through.py").read_text()


def test_one_that_is_left_out_shows():
    block = f"```sh\nmake test && make tea  # new\n{readme.PROGRAM} ledger \\\n  burn\n```"
    assert run_by_nothing(readme.commands_in(block)) == [["make", "tea"], ["ledger", "burn"]]


def test_battery_predict():
    result = cli(*readme.arguments("battery predict"))
    assert result.returncode == 0, result.stderr
    assert "Life left" in result.stdout


def test_rig_run(tmp_path):
    require_mosquitto()
    result = cli(*readme.arguments("rig run"), "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    assert "1 of 1 scenario(s) passed" in result.stdout
