"""Real agents of a founding, which reach no broker."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import msgspec

from cloudletchain import member_files as files
from cloudletchain.founders import write_all
from common import pki
from tests.support.daemons import ALARMING, Daemon
from tests.support.town import free_brokers


@contextmanager
def agent_process(founding, member, site=None, more_config=""):
    """Yet to start. On leaving, it is killed and its log is checked."""
    role, brokers = "station" if site else "vehicle", {"cloudlet-1": free_brokers(1)[0]}
    credential = pki.make_credential(founding.root, member, now=time.time(), lifetime_s=86_400)
    contents = {
        files.GENESIS: founding.genesis.body,
        files.KEY: msgspec.json.encode(founding.identities[member]),
        files.CERTIFICATE: credential.pem(),
        files.CONFIG: files.config_text(role, brokers, site=site) + more_config.encode(),
    }
    # Short, since the path of a Unix socket is limited to about 100 bytes.
    with tempfile.TemporaryDirectory() as folder:
        write_all(Path(folder), contents)
        daemon = Daemon(Path(folder, files.CONFIG))
        try:
            yield daemon
        finally:
            daemon.kill()
        assert not any(map(daemon.logged, ALARMING)), daemon.log.read_text()
