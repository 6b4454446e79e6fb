import socket

import pytest
from msgspec.structs import replace

from agent.inputs.ocpp.config import Connector, OcppInput
from agent.inputs.ocpp.inbox import Inbox
from agent.inputs.ocpp.relay import Relay
from common.errors import InputError
from common.site import Bank, Product
from tests.agent.inputs.ocpp.site_bench import CONFIG, RAPID, SLOW


def test_addresses():
    config = OcppInput("[::1]:9000", "wss://csms.example.org/")
    assert (config.listens_at, config.back_office_at) == (("::1", 9000), ("csms.example.org", 443))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"listen": "9000"}, "`listen` is HOST:PORT"),
        ({"listen": "127.0.0.1:99999"}, "`listen` is HOST:PORT"),
        ({"listen": "127.0.0.1:9001"}, "is the address in `listen`"),
        ({"back_office": "https://example.org"}, "`back_office` is ws://"),
        ({"back_office": "wss://example.org/ocpp"}, "its own path"),
        ({"back_office": "wss://cp:hush@example.org"}, "its own path and password$"),
        ({"ca_file": "ca.pem"}, "wss://"),
        ({"tls_key_file": "key.pem"}, "go together"),
        ({"connectors": (Connector("cp"), Connector("cp", 1))}, "'cp' twice"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        OcppInput(**{"listen": CONFIG.listen, "back_office": CONFIG.back_office} | settings)


@pytest.mark.parametrize(
    ("banks", "connectors", "cause"),
    [
        ((Bank(2, (Product("e10", 1.3),)),), (), "sells fuel"),
        ((RAPID, SLOW), (), "several banks"),
        ((RAPID,), (Connector("cp", 1),), "bank 1, but the site has 1"),
        ((RAPID,), (Connector("cp", 0, "type2"),), "does not sell type2"),
    ],
)
def test_connectors_have_to_fit_the_site(founding, banks, connectors, cause):
    site = replace(founding.sites["station-1"], banks=banks)
    with pytest.raises(ValueError, match=cause):
        replace(CONFIG, connectors=connectors).require_fit(site)


def test_unusable_files_are_named(tmp_path):
    junk = tmp_path / "junk.pem"
    junk.write_text("junk")
    own = {"tls_certificate_file": junk, "tls_key_file": junk}
    for settings, mode, cause in (
        ({"ca_file": tmp_path / "none.pem"}, 0o600, "none.pem: No such file"),
        ({"ca_file": junk}, 0o600, "junk.pem: it holds no certificate"),
        (own, 0o600, "junk.pem: it is not the unencrypted PEM key"),
        (own, 0o644, "junk.pem: others can read this key"),
    ):
        junk.chmod(mode)
        with pytest.raises(InputError, match=cause):
            Relay(replace(CONFIG, back_office="wss://127.0.0.1:9001", **settings), Inbox())


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        relay = Relay(replace(CONFIG, listen=f"127.0.0.1:{taken.getsockname()[1]}"), Inbox())
        with pytest.raises(InputError, match="already in use"), relay.running():
            pass
