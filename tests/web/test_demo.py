"""The moving phantom, and the live demo that plays it."""

import os
import re
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from support.programs import BIN, PATIENCE_S, ROOT, run
from support.web import Site


def test_the_moving_phantom_loops_smoothly(tmp_path):
    def steps(*flags):
        """The change from each frame to the next, and from the last to the first. All are at one angle."""
        shape = ["--width", 64, "--height", 64, "--projections", 60, "--angles", f"0:{360 * 60}"]
        run("tomoctl", "phantom", "-o", tmp_path / "scan.h5", "--force", *shape, *flags)
        with h5py.File(tmp_path / "scan.h5") as file:
            frames = file["exchange/data"][:].astype(float)
        return np.linalg.norm(np.roll(frames, -1, axis=0) - frames, axis=(1, 2))

    moving = steps("--moving")
    assert moving.min() > 100 * (1 + steps().max())
    assert moving[-1] < 1.2 * max(moving[0], moving[-2])


@pytest.mark.slow
def test_the_demo_shows_slices_and_tidies_up_on_ctrl_c():
    others = set(Path("/tmp").glob("tomod-demo.*"))
    demo = subprocess.Popen(
        [ROOT / "client/web/demo", BIN], stdout=subprocess.PIPE, text=True, start_new_session=True
    )
    try:
        site = Site(re.search(r"http://\S+", demo.stdout.readline())[0])
        header, values = site.picture("xy", lambda header: header["frames"] >= 140)
        site.picture("xy", lambda later: later["last_frame"] != header["last_frame"])
        # Inside the shell, the phantom has 0.6 over half its width.
        per_mm = 0.6 / (header["width"] / 2 * 6.5e-3)
        assert np.median(values[60:130, 60:130]) == pytest.approx(per_mm, rel=0.15)
        (folder,) = set(Path("/tmp").glob("tomod-demo.*")) - others
    finally:
        os.killpg(demo.pid, signal.SIGINT)
        demo.communicate(timeout=PATIENCE_S)
    assert demo.returncode == 0 and not folder.exists()
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)
