"""install.sh under --root, with stand-ins for Python and for a running systemd."""

import os
import subprocess

import pytest

from tests.deploy.tools import require
from tests.support import REPOSITORY

SCRIPT = REPOSITORY / "deploy" / "install.sh"
# It passes for any Python, and for each program in the environments that it makes.
PYTHON = """#!/bin/sh
case "$1 $2" in
  "-I -") echo "$0" ;;
  "-m venv") for each in pip python cloudletchain; do install -D "$0" "$3/bin/$each"; done ;;
  install*) echo built >>"$TRIAL/log" && [ ! -e "$TRIAL/no-wheels" ] ;;
  enrol*) cat >"$2/key.json" && touch "$2/config.toml" ;;
esac
"""
SYSTEMCTL = """#!/bin/sh
shift
case "$1" in
  is-active) [ -e "$TRIAL/$3" ] ;;
  restart) readlink "$TRIAL/root/opt/cloudletchain/current" >"$TRIAL/$2"
    [ ! -e "$TRIAL/crashes" ] ;;
  show) echo MainPID=7 ;;
  enable) echo "enabled $3" >>"$TRIAL/log" ;;
esac
"""


class Trial:
    def __init__(self, folder):
        require("systemd-sysusers")
        self.folder, self.root = folder, folder / "root"
        self.home = self.root / "var/lib/cloudletchain/vehicle"
        self.current = self.root / "opt/cloudletchain/current"
        (self.root / "run/systemd/system").mkdir(parents=True)
        (folder / "token").write_text("secret")
        self.program("python3", PYTHON)
        self.program("systemctl", SYSTEMCTL)

    def program(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)

    def install(self, *arguments):
        path = f"{self.folder}:{os.environ['PATH']}"
        return subprocess.run(
            [SCRIPT, "--root", self.root, *arguments],
            env={"PATH": path, "TRIAL": self.folder, "SETTLE_S": "0"},
            cwd=self.folder,
            capture_output=True,
            text=True,
        )

    def running(self):
        return (self.folder / "cloudletchain-vehicle").read_text().strip()

    def key(self):
        return (self.home / "key.json").read_text()


@pytest.fixture
def trial(tmp_path):
    return Trial(tmp_path)


@pytest.fixture
def installed(trial):
    result = trial.install("vehicle", "--token", "token")
    assert result.returncode == 0, result.stderr
    (trial.folder / "token").write_text("another")
    return trial


def test_shellcheck_is_content():
    scripts = (SCRIPT, REPOSITORY / ".ci" / "run")
    result = subprocess.run([require("shellcheck"), *scripts], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_a_second_run_builds_nothing_and_keeps_the_key(installed):
    assert installed.install("vehicle", "--token", "token").returncode == 0
    log = (installed.folder / "log").read_text()
    assert (log.count("built"), installed.key()) == (1, "secret")
    assert "enabled cloudletchain-vehicle.service" in log
    assert (installed.root / "etc/passwd").read_text().count("cloudletchain-vehicle:") == 1
    assert installed.home.stat().st_mode & 0o777 == 0o700
    units = installed.root / "etc/systemd/system"
    assert [each.name for each in units.iterdir()] == ["cloudletchain-vehicle.service"]


def test_an_upgrade_restarts_the_daemon_on_the_new_release_and_keeps_its_extra(installed):
    old = installed.running()
    assert installed.install("vehicle", "--train").returncode == 0
    new = installed.running()
    assert old != new == str(installed.current.readlink())
    assert installed.install("vehicle").returncode == 0
    assert (str(installed.current.readlink()), installed.key()) == (new, "secret")


@pytest.mark.parametrize(
    ("fault", "cause"), [("no-wheels", "could not be built"), ("crashes", "the old one is back")]
)
def test_a_failed_upgrade_leaves_the_old_release_running(installed, fault, cause):
    old = installed.running()
    (installed.folder / fault).touch()
    result = installed.install("vehicle", "--train")
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
    assert installed.running() == old == str(installed.current.readlink())
    assert (installed.current / "complete").exists()


def test_an_old_system_python_is_passed_over_for_a_newer_one(trial):
    trial.program("python3", "#!/bin/sh\necho it is Python 3.8.10; exit 1\n")
    trial.program("python3.11", PYTHON)
    assert f"with {trial.folder}/python3.11" in trial.install("vehicle").stderr
    assert "python3: it is Python 3.8.10" in trial.install("vehicle", "--python", "python3").stderr


def test_the_glibc_of_jetpack_4_is_refused(trial):
    trial.program("getconf", "#!/bin/sh\n[ $1 = LONG_BIT ] && echo 64 || echo glibc 2.27\n")
    assert "needs glibc 2.28" in trial.install("vehicle").stderr


def test_a_folder_is_moved_in_but_never_over_a_key(trial):
    (made := trial.folder / "van").mkdir()
    (made / "config.toml").write_text('role = "vehicle"\n')
    assert "no config.toml of a station" in trial.install("station", "--folder", made).stderr
    trial.home.mkdir(parents=True)
    (trial.home / "key.json").write_text("half enrolled")
    assert "never overwritten" in trial.install("vehicle", "--folder", made).stderr
    (trial.home / "key.json").unlink()
    assert trial.install("vehicle", "--folder", made).returncode == 0
    assert ((trial.home / "config.toml").exists(), made.exists()) == (True, False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a role"),
        (["van"], "van: unknown argument"),
        (["vehicle", "--token"], "--token needs a value"),
        (["vehicle", "--token", "lost"], "lost: no such file"),
    ],
)
def test_bad_arguments_get_one_message_and_change_nothing(trial, arguments, cause):
    result = trial.install(*arguments)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, cause in line) == (1, True)
    assert [each.name for each in trial.root.iterdir()] == ["run"]
