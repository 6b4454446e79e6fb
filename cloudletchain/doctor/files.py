"""Checks on a member's folder: who may read it, and whether there is room to write."""

import os
import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from cloudlet.broker.process import find_program
from cloudlet.config import CloudletConfig
from common.config import DaemonConfig
from common.errors import InputError
from common.findings import Finding

MB = 2**20
# SQLite's log grows to 4 MB, and one reply from a cloudlet may be 8.
LEAST_FREE_MB = 16
# Beside the outbox.
SPARE_MB = 256


def _files_named_in(config: DaemonConfig) -> list[Path]:
    paths: list[Path] = []
    msgspec.to_builtins(config, enc_hook=paths.append)
    return paths


def _may_read(user: os.stat_result, file: os.stat_result) -> bool:
    by_group = file.st_gid == user.st_gid and file.st_mode & stat.S_IRGRP
    return bool(user.st_uid in (0, file.st_uid) or by_group or file.st_mode & stat.S_IROTH)


def permission_faults(config_file: Path, config: DaemonConfig) -> Iterator[Finding]:
    """A file that is missing is for another check to report."""
    secrets = (config.key_file, config.certificate_file, config.state_file)
    for path in (config_file, *_files_named_in(config)):
        with suppress(OSError):
            # The daemon's user is whoever owns the folder that it writes to.
            file, user = path.stat(), config.state_file.parent.stat()
            quoted = shlex.quote(str(path))
            if path in secrets and file.st_mode & 0o077:
                detail = f"{path}: others can read or change it"
                yield Finding("keys", "failed", detail, f"Run `chmod 600 {quoted}`.")
            elif stat.S_ISREG(file.st_mode) and not _may_read(user, file):
                detail = f"{path}: the daemon's user cannot read it"
                yield Finding("keys", "failed", detail, f"Run `chown {user.st_uid} {quoted}`.")


def check_disk(config: DaemonConfig) -> Finding:
    folder = config.state_file.parent
    try:
        disk = os.statvfs(folder)
    except OSError as error:
        remedy = "Make the folder, or correct `state_file`."
        return Finding("disk", "failed", f"{folder}: {error.strerror}", remedy)
    if disk.f_flag & os.ST_RDONLY:
        remedy = "See `dmesg`: a failing card is remounted so. State must be on a lasting disk."
        return Finding("disk", "failed", f"{folder} is mounted read-only", remedy)
    free_mb, wanted_mb = disk.f_bavail * disk.f_frsize // MB, config.outbox_mb + SPARE_MB
    detail = f"{free_mb:,} MB free for {folder}"
    if free_mb >= wanted_mb:
        return Finding("disk", "ok", detail)
    remedy = (
        f"Free {wanted_mb:,.0f} MB, as with `journalctl --vacuum-size=50M`. "
        "Never delete the state file."
    )
    return Finding("disk", "failed" if free_mb < LEAST_FREE_MB else "warning", detail, remedy)


def check_mosquitto(config: CloudletConfig) -> Iterator[Finding]:
    if config.mosquitto is not None:
        try:
            yield Finding("mosquitto", "ok", find_program(config.mosquitto.program))
        except InputError as error:
            yield Finding("mosquitto", "failed", str(error), "Run `apt install mosquitto`.")
