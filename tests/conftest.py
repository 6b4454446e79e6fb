import pytest
from hypothesis import HealthCheck, settings

from common.crypto.paillier import generate_key
from firmware_sim.broker import embedded_broker
from tests.support import REPOSITORY
from tests.support.federation import small_founding
from tests.support.ledger import Ledger
from tests.support.mosquitto import Mosquitto

pytest_plugins = ["firmware_sim.rig.plugin"]
SHARED_DATA = REPOSITORY.parent / "shared" / "data"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def write(tmp_path):
    def write_lines(*lines, name="table.csv"):
        path = tmp_path / name
        path.write_bytes("".join(f"{line}\n" for line in lines).encode())
        return path

    return write_lines


@pytest.fixture
def published():
    def find(name):
        if not (SHARED_DATA / name).exists():
            pytest.skip(f"needs ../shared/data/{name}, which is not part of the repository")
        return SHARED_DATA / name

    return find


@pytest.fixture(scope="session")
def keypair():
    return generate_key(2048)


@pytest.fixture(scope="session")
def founding():
    return small_founding()


@pytest.fixture
def ledger(founding):
    return Ledger(founding)


@pytest.fixture
async def broker():
    async with embedded_broker() as config:
        yield config


@pytest.fixture
def mosquitto(tmp_path):
    server = Mosquitto(tmp_path)
    yield server
    server.kill()


@pytest.fixture(params=["embedded", "mosquitto"])
async def either_broker(request):
    if request.param == "mosquitto":
        yield request.getfixturevalue("mosquitto").start()
    else:
        async with embedded_broker() as config:
            yield config


def pytest_collection_modifyitems(items):
    """The long ones first, so that the short ones even the workers out at the end."""
    long = ("end_to_end", "test_readme", "_page.py", "test_simulation", "firmware_sim")
    items.sort(key=lambda item: [each not in item.nodeid for each in long])
