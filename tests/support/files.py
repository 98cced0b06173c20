"""A small scan of counts, and the ways in which facilities write one."""

import json

import h5py
import numpy as np

from support import scans

FRAMES, ROWS, COLUMNS, CENTER = 40, 6, 32, 16.25
DEGREES = np.arange(FRAMES) * 180 / FRAMES


def counts(frames=FRAMES, rows=ROWS, columns=COLUMNS, center=CENTER, flats=4):
    """Projections, flats and darks as uint16. No two frames or rows are alike."""
    random = np.random.default_rng(1)
    beam = random.uniform(20000, 30000, (rows, columns))
    attenuation = scans.disc_scan(scans.half_turn(frames), rows, columns, center)
    return (
        (100 + beam * np.exp(-attenuation)).astype(np.uint16),
        (beam + random.uniform(0, 200, (flats, rows, columns))).astype(np.uint16),
        random.integers(90, 110, (3, rows, columns)).astype(np.uint16),
    )


DATA, FLATS, DARKS = counts()


def expected(flats=FLATS, darks=DARKS, degrees=DEGREES):
    """The float64 volume of DATA."""
    dark = np.mean(darks, axis=0)
    attenuation = -np.log((DATA - dark) / (np.mean(flats, axis=0) - dark))
    return np.array([scans.fbp(attenuation[:, row], np.radians(degrees), CENTER) for row in range(ROWS)])


def write(path, datasets, **units):
    """Writes datasets by path. `units` are attributes, by the last part of a dataset's path."""
    with h5py.File(path, "a") as file:
        for name, value in datasets.items():
            if value is not None:
                file[name] = value
            if name.split("/")[-1] in units:
                file[name].attrs["units"] = units[name.split("/")[-1]]
    return path


def exchange(path, **changes):
    parts = {"data": DATA, "data_white": FLATS, "data_dark": DARKS, "theta": DEGREES} | changes
    return write(path, {f"exchange/{name}": value for name, value in parts.items()})


def report_of(path):
    with h5py.File(path) as file:
        return json.loads(file["process/tomod/report"][()])


class Tomoctl:
    """Runs commands on a daemon, in a folder of the test's own."""

    def __init__(self, daemon, folder):
        self.daemon, self.folder, self.stderr = daemon, folder, ""

    def run(self, *arguments, **options):
        done = self.daemon.tomoctl(*arguments, cwd=self.folder, **options)
        self.stderr = done.stderr
        return done

    def volume(self, source, *flags, center=CENTER):
        self.run("recon", source, "-o", "volume.h5", "--force", "--center", center, *flags)
        return scans.read_volume(self.folder / "volume.h5")

    def report(self):
        return report_of(self.folder / "volume.h5")

    def check(self, source, *flags, **scan):
        """Checks the volume against that of DATA."""
        assert scans.relative_error(self.volume(source, *flags), expected(**scan)) < 2e-4

    def refusal(self, source, *flags, **options):
        self.run("recon", source, "-o", "refused.h5", *flags, status=1, **options)
        assert not list(self.folder.glob("refused*"))
        return self.stderr
