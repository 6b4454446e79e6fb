"""Runs a command without a new process, which spares it loading its libraries again."""

import json

from typer.testing import CliRunner

from cloudletchain.cli import app
from common.errors import InputError


def json_here(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal_here(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert isinstance(result.exception, InputError), result
    assert result.stdout == ""
    return str(result.exception)
