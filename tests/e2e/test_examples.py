"""The example programs, and those in the manual."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from support.programs import BIN, ROOT, command, run


def middles(output):
    return {int(z): float(value) for z, value in re.findall(r"slice (\d+): (\S+)", output)}


def test_one_example_reads_what_the_other_feeds(daemon):
    environment = {**os.environ, "TOMOD_SERVER": daemon.endpoint}
    run("example-feed", "rod", env=environment)
    found = middles(run("example-read", "rod", env=environment).stdout)
    assert found == pytest.approx(dict.fromkeys(range(64), 0.01), rel=0.005)


def test_the_reading_example_starts_while_the_scan_is_being_fed(daemon, client):
    rows = np.ones((8, 3, 16), np.float32)
    scan = client.open_scan(
        rows, np.arange(8) * 0.4, name="slow", settings={"center": 7, "values": "attenuation"}
    )
    environment = {**os.environ, "TOMOD_SERVER": daemon.tcp}
    with subprocess.Popen(
        command("example-read", "slow"), env=environment, stdout=subprocess.PIPE, text=True
    ) as reader:
        for row in range(3):
            client.send(scan, rows[:, :1], 0, row)
            assert list(middles(reader.stdout.readline())) == [row]
    assert reader.returncode == 0


def test_the_protocol_pages_client(daemon):
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "protocol.md").read_text(), re.DOTALL)
    done = subprocess.run(
        [sys.executable, "-c", program, daemon.tcp], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert middles(done.stdout) == pytest.approx(dict.fromkeys(range(4), 0.01), rel=0.005)


def test_the_c_api_pages_program(daemon, tmp_path):
    (program,) = re.findall(r"```c\n(.*?)```", (ROOT / "docs" / "c-api.md").read_text(), re.DOTALL)
    (tmp_path / "rod.c").write_text(program)
    library = BIN.parent / "lib"
    if b"san_" in subprocess.run(["nm", "-Du", library / "libtomod.so"], capture_output=True).stdout:
        pytest.skip("the library was built with a sanitizer")
    flags = [f"-I{ROOT}/client/lib", f"-L{library}", f"-Wl,-rpath,{library}", "-ltomod", "-lm"]
    subprocess.run(["cc", "-Wall", "-Werror", "rod.c", *flags], cwd=tmp_path, check=True)
    environment = {**os.environ, "TOMOD_SERVER": daemon.endpoint}
    done = subprocess.run([tmp_path / "a.out"], env=environment, capture_output=True, text=True, check=True)
    assert middles(done.stdout) == pytest.approx(dict.fromkeys(range(4), 0.01), rel=0.005)
