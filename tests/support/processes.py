import json
import subprocess
import sys
import time

COMMAND = [sys.executable, "-m", "cloudletchain"]


def cli(*arguments, stdin=None, cwd=None, program=COMMAND):
    command = [*program, *map(str, arguments)]
    return subprocess.run(
        command, input=stdin, cwd=cwd, capture_output=True, text=True, timeout=600
    )


def cli_json(*arguments, program=COMMAND):
    result = cli(*arguments, "--json", program=program)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments, stdin=None):
    """The one line with which a command turns bad input down."""
    result = cli(*arguments, stdin=stdin)
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    (line,) = result.stderr.splitlines()
    return line


def eventually(check, timeout_s=90):
    give_up_at = time.monotonic() + timeout_s
    while not (result := check()):
        assert time.monotonic() < give_up_at, "it never happened"
        time.sleep(0.05)
    return result
