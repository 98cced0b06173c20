"""The settings kernel, precision and interpolation, and the OpenCL device, through the daemon."""

import numpy as np
import pytest

from support.daemon import Daemon
from support.programs import has_device, run
from support.scans import disc_scan, fbp, half_turn, read_volume, relative_error, write_exchange
from support.wire import Refused

ANGLES = half_turn(47)
CENTER = 33.3217
NOISE = np.random.default_rng(1).uniform(-1, 1, (len(ANGLES), 3, 70)).astype(np.float32)
EXACT = np.array([fbp(NOISE[:, row], ANGLES, CENTER) for row in range(NOISE.shape[1])])

needs_opencl = pytest.mark.skipif(not has_device("opencl"), reason="no OpenCL device")


@pytest.fixture(scope="module")
def opencl_daemon():
    shared = Daemon(devices="opencl:0", memory="128MiB")
    yield shared
    shared.stop()


@pytest.fixture(
    params=[
        "daemon",
        pytest.param("opencl_daemon", marks=needs_opencl),
        pytest.param("gpu_daemon", marks=pytest.mark.gpu),
    ]
)
def any_daemon(request):
    return request.getfixturevalue(request.param)


def reconstruct(daemon, **settings):
    with daemon.client() as client:
        return client.reconstruct(NOISE, ANGLES, center=CENTER, **settings)


def samples_textures(kernel):
    return kernel.startswith("texture") or kernel in ("hybrid", "image")


def test_each_kernel_in_the_status_can_be_forced(any_daemon):
    kernels = any_daemon.status()["devices"][0]["kernels"]
    assert kernels
    for kernel in kernels:
        if kernel.startswith(("cone", "poses")):
            with pytest.raises(Refused, match="does not offer beam parallel"):
                reconstruct(any_daemon, kernel=kernel)
            continue
        if kernel.startswith("fourier"):
            with pytest.raises(Refused, match="does not offer method fbp"):
                reconstruct(any_daemon, kernel=kernel)
            continue
        volume, report = reconstruct(any_daemon, kernel=kernel)
        assert report["kernels"] == [kernel]
        assert relative_error(volume, EXACT) < (5e-3 if samples_textures(kernel) else 1e-3), kernel


def test_precision_single(any_daemon):
    volume, _ = reconstruct(any_daemon, precision="single")
    assert relative_error(volume, EXACT) < 2e-5


@pytest.mark.parametrize(("interpolation", "steps"), [("nearest", 1), ("oversampled", 4)])
def test_interpolation_rounds_positions(any_daemon, interpolation, steps):
    """Unfiltered, a view whose pixels hold their own column shows where each voxel fell."""
    ruler = np.arange(70, dtype=np.float32).reshape(1, 1, -1)
    settings = {"center": CENTER, "size": 41, "mask": "none", "filter": "none", "precision": "single"}
    with any_daemon.client() as client:
        flat, _ = client.reconstruct(np.ones_like(ruler), [0.4], **settings)
        volume, _ = client.reconstruct(ruler, [0.4], interpolation=interpolation, **settings)
    x, y = np.meshgrid(np.arange(-20, 21), np.arange(20, -21, -1))
    position = CENTER + x * np.cos(0.4) + y * np.sin(0.4)
    np.testing.assert_allclose((volume / flat)[0], np.round(position * steps) / steps, atol=1e-3)


def test_an_unknown_kernel_is_refused_with_the_known_ones(any_daemon):
    with pytest.raises(Refused, match=r"kernel must be auto, .* not 'quickest'") as refusal:
        reconstruct(any_daemon, kernel="quickest")
    assert all(kernel in str(refusal.value) for kernel in any_daemon.status()["devices"][0]["kernels"])


@needs_opencl
@pytest.mark.parametrize(("setting", "value"), [("precision", "single"), ("interpolation", "nearest")])
def test_a_kernel_that_cannot_serve_says_why(opencl_daemon, setting, value):
    with pytest.raises(Refused, match=f"the kernel image does not offer {setting} {value}"):
        reconstruct(opencl_daemon, kernel="image", **{setting: value})


@needs_opencl
def test_opencl_converts_its_output(opencl_daemon):
    volume, _ = reconstruct(opencl_daemon, kernel="local", output_type="float16")
    assert volume.dtype == np.float16
    assert relative_error(volume, EXACT) < 1e-3


@needs_opencl
def test_a_job_goes_only_to_the_device_that_has_its_kernel(start_daemon, tmp_path):
    daemon = start_daemon(devices="host,opencl:0", memory="128MiB")
    for kernel, device in (("local", "opencl:0"), ("plain", "host")):
        volume, report = reconstruct(daemon, kernel=kernel)
        assert (report["kernels"], report["devices"]) == ([kernel], [device])
        assert relative_error(volume, EXACT) < 2e-5

    scan = disc_scan(ANGLES, 40, 70, CENTER)
    flags = ["--center", CENTER, "--values", "attenuation", "--precision", "single"]
    daemon.tomoctl(
        "recon", write_exchange(tmp_path / "in.h5", scan, ANGLES), "-o", tmp_path / "out.h5", *flags
    )
    wanted = [fbp(scan[:, row], ANGLES, CENTER) for row in range(40)]
    assert relative_error(read_volume(tmp_path / "out.h5"), wanted) < 2e-5


@needs_opencl
def test_without_an_opencl_driver_the_daemon_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    done = run("tomod", "--listen", "tcp://127.0.0.1:*", "--devices", "opencl", "--memory", "64MiB", status=1)
    assert "no installed OpenCL driver" in done.stderr
