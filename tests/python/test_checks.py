"""The look at a scan, through Python: what it finds and mends, and that clean scans get no finding."""

import warnings

import numpy as np
import pytest

import tomod
from support import rods
from support.rods import CONE, CONE_VOXELS, DARK, FULL, HALF, WHITE, calibration, counts, sinogram
from support.scans import fbp, relative_error
from tomod._look import look
from tomod._source import scan_source

CLEAN, STACKS = counts(sinogram(HALF)), calibration()


@pytest.fixture
def recon(shared):
    """Returns the volume, the codes of its warnings, and the report."""

    def call(data=CLEAN, theta=HALF, **arguments):
        with warnings.catch_warnings(action="ignore", category=tomod.DataWarning):
            arguments = {"center": 47.5, **STACKS, **arguments}
            volume, report = tomod.recon(data, theta, client=shared, return_report=True, **arguments)
        return volume, report["warning_codes"], report

    return call


def changed(stack, where, value):
    copy = stack.copy()
    copy[where] = value
    return copy


@pytest.mark.parametrize(
    ("where", "value", "frames"),
    [
        (np.s_[50:54], DARK, range(50, 54)),
        (np.s_[:2], 0, range(2)),
        (np.s_[119], 65535, [119]),
        (np.s_[7], np.minimum(CLEAN[7] * 3.0, 50000), [7]),
        (np.s_[30, :, 48:], DARK, [30]),
        (np.s_[31, 2], DARK, [31]),
        (np.s_[60], CLEAN[60] // 2, [60]),
        (np.s_[70:], DARK, range(70, 120)),
    ],
)
def test_bad_projections_are_left_out_whatever_the_rows(recon, where, value, frames):
    volume, codes, report = recon(changed(CLEAN, where, value), rows=(0, 1))
    assert "bad_projections" in codes and set(codes) <= {"bad_projections", "missing_wedge"}
    assert report["left_out"] == {"projections": list(frames), "flats": [], "darks": []}
    assert report["missing_frames"] == 0
    kept = np.delete(np.arange(len(HALF)), frames)
    assert relative_error(volume, recon(CLEAN[kept], HALF[kept], rows=(0, 1))[0]) < 1e-5


def test_the_user_has_the_last_word_on_frames(recon):
    data = changed(CLEAN, 50, DARK + 5)
    dropped = recon(data)[0]
    kept, codes, report = recon(data, bad_frames="keep")
    assert codes == ["bad_projections"] and report["left_out"]["projections"] == []
    assert relative_error(kept, dropped) > 0.05
    unchecked, codes, _ = recon(data, checks="none")
    assert codes == [] and np.array_equal(unchecked, kept)
    named, codes, _ = recon(data, exclude_frames=[50])
    assert codes == [] and np.array_equal(named, dropped)
    assert recon(data, exclude_frames="3:5")[2]["settings"]["exclude_frames"] == "3:5,50"
    for text, complaint in (("5:3", "a list"), ("1,", "a list"), ("120", "has 120"), ("0:120", "none of")):
        with pytest.raises(tomod.InvalidError, match=complaint):
            recon(exclude_frames=text)


@pytest.mark.parametrize(
    ("name", "frames", "value"),
    [
        ("darks", [0, 1], STACKS["flats"][:2]),
        ("darks", range(8), STACKS["flats"]),
        ("flats", [3], 0),
        ("flats", [0, 1, 2, 3, 4], DARK),
        ("flats", [5], 65535),
        ("flats", [6, 7], CLEAN[:2]),
        ("flats", [7], counts(sinogram(HALF[:1]) / 4)),
    ],
)
def test_bad_flats_and_darks_are_left_out(recon, name, frames, value):
    data = counts(sinogram(HALF) / 4) if len(frames) == 1 else CLEAN
    volume, codes, report = recon(data, **{name: changed(STACKS[name], frames, value)})
    assert codes == [f"bad_{name}"] and report["left_out"][name] == list(frames)
    others = np.delete(STACKS[name], frames, 0)
    assert np.array_equal(volume, recon(data, **{name: others if len(others) else None})[0])


def test_a_bad_flat_does_not_move_the_border_between_two_series(recon):
    flats = (STACKS["flats"] * np.repeat([1.02, 0.98], 4)[:, None, None]).astype("float32")
    volume = recon(flats=changed(flats, 1, 0), flats_before=4)[0]
    assert np.array_equal(volume, recon(flats=np.delete(flats, 1, 0), flats_before=3)[0])


def test_swapped_flats_and_darks_are_put_right(recon):
    volume, codes, _ = recon(flats=STACKS["darks"], darks=STACKS["flats"])
    assert codes == ["flats_darks_swapped"] and np.array_equal(volume, recon()[0])


@pytest.mark.parametrize(
    ("beam", "code"),
    [
        (np.full(120, 0.5), "air_level"),
        (np.full(120, 2.0), "impossible_transmission"),
        (1 + 0.08 * np.random.default_rng(4).standard_normal(120), "flicker"),
    ],
)
def test_wrong_levels_are_named_and_air_mends_them(recon, beam, code):
    data = ((CLEAN - DARK) * beam[:, None, None] + DARK).astype("float32")
    assert recon(data)[1] == [code]
    transmission = (data - DARK) / (STACKS["flats"].mean(0) - DARK)
    for air, columns in (("auto", np.r_[:3, 93:96]), ([(0, 6), (91, 95)], np.r_[:6, 91:95])):
        volume, codes, _ = recon(data, darks=np.full((3, 96), DARK), normalize="air", air=air)
        level = transmission[:, 1, columns].mean(1)[:, None]
        assert (
            codes == []
            and relative_error(volume[1], fbp(-np.log(transmission[:, 1] / level), HALF, 47.5)) < 1e-3
        )


def test_a_scan_without_values_is_named(recon):
    assert "no_signal" in recon(np.full(CLEAN.shape, np.nan, "float32"))[1]


@pytest.mark.parametrize("cone", [False, True])
@pytest.mark.parametrize("center", [24, 32, 43])
def test_an_overhang_on_the_near_side_gets_offset_weights(recon, cone, center):
    beam = {"source": CONE_VOXELS} if cone else {}
    settings = {**(CONE if cone else {}), "size": 80, "mask": "none"}
    whole = recon(counts(sinogram(FULL, **beam)), FULL, **settings)[0]
    data = counts(sinogram(FULL, 76, center, 48, **beam))
    volume, codes, report = recon(data, FULL, center=center, **settings, **calibration(76))
    assert codes == [] and report["settings"]["weighting"] == "offset"
    assert volume[1, 20:60, 20:60].mean() == pytest.approx(whole[1, 20:60, 20:60].mean(), rel=0.01)
    settings |= {"center": center, **calibration(76)}
    assert recon(data, FULL, weighting="uniform", **settings)[1] == ["offset_unused"]
    assert recon(data[:135], FULL[:135], **settings)[1] == ["offset_without_turn"]


def test_other_contradictions_of_the_geometry(recon):
    assert recon(counts(sinogram(HALF, radius=80)))[1] == ["overhang"]
    fan = counts(sinogram(-FULL, source=CONE_VOXELS))
    assert recon(fan, FULL, **CONE)[1] == ["turns_other_way"]
    assert recon(fan, FULL, **CONE, rotation="ccw")[1] == []
    assert recon(counts(sinogram(FULL / 2)), FULL)[1] == ["opposed_views_differ"]
    lying = counts(sinogram(HALF), 96).transpose(0, 2, 1)
    assert recon(lying, **calibration(rows=96), rows=(40, 41))[1] == ["axis_along_rows"]


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("half_turns", [3, 8])
def test_a_sample_that_changes_between_turns(recon, half_turns, wrapped):
    theta = np.arange(60 * half_turns) * np.pi / 60
    pore = sinogram(theta, rods=[(-0.2, 0.4, 0.2, 0.8)]) * np.linspace(0, 1, len(theta))[:, None]
    stated = theta % (2 * np.pi) if wrapped else theta
    assert recon(counts(sinogram(theta) + pore), stated)[1] == ["sample_changed"]
    assert recon(counts(sinogram(theta) + pore), stated, frames=(0, 60))[1] == []
    assert recon(counts(sinogram(theta)), stated)[1] == []


def test_a_cone_with_coarse_voxels_is_told_of_bin(recon):
    data = counts(sinogram(FULL, source=CONE_VOXELS), 4)
    settings = {**CONE, **calibration(rows=4), "voxel_size": "0.4mm"}
    _, codes, report = recon(data, FULL, **settings)
    assert codes == ["coarse_voxels"] and "bin 4 " in report["warnings"][0]
    assert recon(data, FULL, bin=4, **settings)[1] == []


def test_a_cone_may_be_under_two_steps_short(recon):
    data = counts(sinogram(FULL, source=CONE_VOXELS))
    whole = recon(data[:112], FULL[:112], **CONE)
    short = recon(data[:106], FULL[:106], **CONE)
    assert (whole[1], short[1]) == ([], ["short_arc"])
    assert short[0].mean() == pytest.approx(whole[0].mean(), rel=0.01)
    with pytest.raises(tomod.InvalidError, match="too short an arc"):
        recon(data[:105], FULL[:105], **CONE)


def clean_phantom(seed):
    """Projections, angles, flats and darks, and settings."""
    random = np.random.default_rng(seed)
    columns, frames = random.choice([48, 96, 200, 300]), random.choice([60, 120, 240])
    theta = np.arange(frames) * np.pi / frames * random.choice([1, 2])
    if random.random() < 0.2:
        theta = np.arange(frames) * np.pi * (5**0.5 - 1) % (2 * np.pi)
    source = 2.0 * columns if random.random() < 0.3 else None
    kind, density = seed % 4, random.uniform(0.05, 1.5)
    body = (0, 0, random.uniform(0.95, 1) * (0.97 if source else 1), density)
    if kind != 2:
        body = (*random.uniform(-0.1, 0.1, 2), random.uniform(0.3, 0.75), density)
    parts = [
        (*random.uniform(-0.4, 0.4, 2), random.uniform(0.03, 0.2), random.uniform(0, 2)) for _ in range(4)
    ]
    attenuation = sinogram(theta, columns, source=source, rods=[body, *parts[: random.integers(5)]])
    if kind == 0:
        sizes = random.uniform(0.5, 0.9), random.uniform(0.01, 0.1)
        attenuation = attenuation * random.integers(2) + rods.plate(
            theta, columns, *sizes, random.uniform(3, 30), source
        )
    if kind == 3:
        time = np.linspace(0, 1, frames)[:, None]
        attenuation = attenuation * (1 + random.uniform(-0.3, 0.3) * time) + time * sinogram(
            theta, columns, source=source, rods=[(0.2, 0.1, 0.1, density)]
        )
    white, rows = (
        random.uniform(5, 50) if kind == 1 else random.uniform(300, WHITE),
        random.choice([1, 3, 20]),
    )
    cone = (
        {**CONE, "source_axis": f"{source / 10}mm", "source_detector": f"{source * 0.3}mm"} if source else {}
    )
    stacks = calibration(columns, rows, white, random.choice([1, 4, 10]))
    return counts(attenuation, rows, white, seed), theta, stacks["flats"], stacks["darks"], cone


def test_clean_phantoms_get_no_finding():
    alarms = {}
    for seed in range(200):
        *arrays, settings = clean_phantom(seed)
        findings = look(scan_source(*arrays, settings), settings)
        if findings.warnings or findings.settings["overhang"] != "none":
            alarms[seed] = findings.warnings, findings.settings
    assert alarms == {}
