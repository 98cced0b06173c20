import pytest

from support.web import Web
from support.workbench import Page, Workbench


@pytest.fixture(scope="module")
def stopping():
    """A server takes two idle seconds to stop, which no test need wait for."""
    servers = []
    yield servers
    for server in servers:
        server.await_end()


@pytest.fixture
def start_web(stopping):
    servers = []

    def start(*arguments, kind=Web, **options):
        servers.append(kind(*arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.process.terminate()
    stopping += servers


@pytest.fixture(scope="module")
def lone_web(tmp_path_factory):
    """A server whose daemon is absent."""
    server = Web(f"ipc://{tmp_path_factory.mktemp('none')}/sock", "--allow-host", "wall.test")
    yield server
    server.stop()


@pytest.fixture
def folder(tmp_path):
    """What the workbench is given. The rest of tmp_path is outside."""
    (tmp_path / "scans").mkdir()
    return tmp_path / "scans"


@pytest.fixture
def bench(start_web, daemon, folder):
    return start_web(daemon.endpoint, folder, kind=Workbench)


@pytest.fixture
def page(tmp_path):
    opened = Page(tmp_path / "profile", 1280, 720)
    yield opened
    complaints = opened.complaints()
    opened.close()
    assert not complaints
