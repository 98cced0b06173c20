import pytest

from support.feeds import Rig


@pytest.fixture
def rig(start_daemon):
    made = Rig(start_daemon(memory="96MiB"))
    yield made
    made.socket.close()
    if made.feed:
        made.feed.kill()
        made.feed.wait()
        print(made.log())
