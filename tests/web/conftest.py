import pytest

from support.web import Web


@pytest.fixture
def start_web():
    servers = []

    def start(*arguments):
        servers.append(Web(*arguments))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def lone_web(tmp_path_factory):
    """A server whose daemon is absent."""
    server = Web(f"ipc://{tmp_path_factory.mktemp('none')}/sock", "--allow-host", "wall.test")
    yield server
    server.stop()
