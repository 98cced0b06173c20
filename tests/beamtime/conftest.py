import pytest

from support.files import Tomoctl


@pytest.fixture
def tomoctl(daemon, tmp_path):
    return Tomoctl(daemon, tmp_path)
