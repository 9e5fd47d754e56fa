import pytest

from harness.service import KEY
from rlmd_client import Client


@pytest.fixture
def client(service):
    with Client(service.url, KEY) as connected:
        yield connected
