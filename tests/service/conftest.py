import os

import pytest

from support.service import Service

os.environ.pop("TOMOD_KEY_FILE", None)
os.environ.pop("TOMOD_SERVER_KEY", None)


@pytest.fixture
def service():
    """Not yet started."""
    made = Service()
    yield made
    made.close()
