"""Runs a command without a new process, which spares it loading its libraries again."""

import json

from typer.testing import CliRunner

from cloudletchain.cli import app
from common.errors import InputError


def output_here(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def json_here(*arguments):
    return json.loads(output_here(*arguments, "--json"))


def refusal_here(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert isinstance(result.exception, InputError), result
    assert (result.stdout, result.stderr) == ("", "")
    (line,) = str(result.exception).splitlines()
    return line
