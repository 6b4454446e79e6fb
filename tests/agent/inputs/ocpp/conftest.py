import pytest

from tests.agent.inputs.ocpp.site_bench import SiteBench


@pytest.fixture
def site(founding):
    return SiteBench(founding)
