import os
import signal

import pytest

from support.daemon import Daemon
from support.programs import has_device

os.environ.pop("TOMOD_SERVER", None)
# Tests share a few cores, where threads that spin while they wait only hold each other up.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A shell's background job ignores SIGINT, and so would the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Tests may leave jobs on a shared daemon that nobody will read.
BRIEF_STOP = ("--stop-timeout-s", 1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_device("cuda"):
        pytest.skip("no CUDA GPU")


@pytest.fixture
def start_daemon():
    """Starts daemons of the test's own."""
    daemons = []

    def start(*flags, **options):
        daemons.append(Daemon(*flags, **options))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.stop()


@pytest.fixture(scope="session")
def session_daemon():
    shared = Daemon(*BRIEF_STOP, memory="768MiB")
    yield shared
    shared.stop()


@pytest.fixture(scope="session")
def session_gpu_daemon():
    shared = Daemon(*BRIEF_STOP, "--gpu-memory", "4GiB", devices="cuda:0", memory="1GiB")
    yield shared
    shared.stop()


@pytest.fixture
def daemon(session_daemon):
    """A daemon on the host's cores, shared between tests, and without their scans."""
    session_daemon.clear()
    return session_daemon


@pytest.fixture
def gpu_daemon(session_gpu_daemon):
    session_gpu_daemon.clear()
    return session_gpu_daemon


@pytest.fixture(params=["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def each_daemon(request):
    """Runs the test on the host's cores, and on a GPU where there is one."""
    return request.getfixturevalue("daemon" if request.param == "host" else "gpu_daemon")


@pytest.fixture
def client(daemon):
    with daemon.client() as connected:
        yield connected


@pytest.fixture
def each_client(each_daemon):
    with each_daemon.client() as connected:
        yield connected
