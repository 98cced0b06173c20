"""Small scans for batches and series, and what a batch leaves behind."""

import csv

import numpy as np

from support import scans

ANGLES, ROWS, COLUMNS, CENTER = scans.half_turn(40), 6, 32, 16.25
WHITE = np.full((1, ROWS, COLUMNS), 40000, np.uint16)


def write_scan(path, density=1, center=CENTER):
    path.parent.mkdir(parents=True, exist_ok=True)
    counts = 40000 * np.exp(-density * scans.disc_scan(ANGLES, ROWS, COLUMNS, center))
    return scans.write_exchange(path, np.round(counts).astype(np.uint16), ANGLES, WHITE)


def wanted(density=1, center=CENTER):
    rows = scans.disc_scan(ANGLES, ROWS, COLUMNS, center).swapaxes(0, 1)
    return density * np.array([scans.fbp(row, ANGLES, center) for row in rows])


def check_volume(path, density=1, center=CENTER, within=1e-3):
    assert scans.relative_error(scans.read_volume(path), wanted(density, center)) < within, path


def summary(folder):
    """Its rows by their names, in its order."""
    with (folder / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def identities(folder, pattern="*.h5"):
    """A file that is written again has another."""
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.glob(pattern)}


# A bead that jumps to another place for each half turn, and grows denser, beside one that stays.
STATES, VIEWS = 5, 48
PLACES = [(0.25 * np.cos(1.3 * state), 0.25 * np.sin(1.3 * state)) for state in range(STATES)]
TURNS = np.arange(STATES * VIEWS) * np.pi / VIEWS


def moving_scan(rows=3, columns=48, center=23.8):
    """Attenuation, [frame, row, column]."""
    parts = [
        scans.disc_sinogram(
            angles, columns, center, [(0.01, 0, 0, 0.42), (0.02 * (1 + state / 4), *place, 0.07)]
        )
        for state, (angles, place) in enumerate(zip(np.split(TURNS, STATES), PLACES, strict=True))
    ]
    return np.concatenate(parts)[:, None].repeat(rows, 1).astype(np.float32)


def check_state(volume, state, low=0, step=1):
    """The bead is in its place, within a tenth of a voxel, and has its density."""
    bead = low + step * volume[len(volume) // 2].astype(float) - 0.01
    x, y = scans.grid(len(bead))
    away = np.hypot(x - 48 * PLACES[state][0], y - 48 * PLACES[state][1])
    around = bead * (away < 5.5)
    found = [(axis * around).sum() / around.sum() for axis in (x, y)]
    assert np.abs(np.subtract(found, 48 * np.array(PLACES[state]))).max() < 0.1, (state, found)
    assert abs(bead[away < 2].mean() / (0.02 * (1 + state / 4)) - 1) < 0.03, state
    assert np.abs(bead[(away > 6) & (np.hypot(x, y) < 17)]).max() < 0.003, state
