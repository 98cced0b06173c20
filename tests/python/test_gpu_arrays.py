"""CuPy's and PyTorch's arrays, on a GPU and off it. Each library's tests are skipped where it is absent."""

import gc
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import tomod
from support.paths import Rig
from support.programs import ROOT, wait_until
from support.scans import disc_scan, half_turn, relative_error
from support.voxels import BALLS

THETA = half_turn(30)
SMALL, LARGE = (5, 24, 31), (40, 512, 512)


class Library:
    def __init__(self, name):
        self.name, self.module = name, pytest.importorskip(name)

    def put(self, array):
        return self.module.asarray(array) if self.name == "cupy" else self.module.tensor(array, device="cuda")

    def get(self, array):
        assert type(array).__module__.startswith(self.name) and array.__dlpack_device__()[0] == 2
        return array.get() if self.name == "cupy" else array.cpu().numpy()


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.gpu) for name in ("cupy", "torch")])
def library(request):
    return Library(request.param)


@pytest.fixture
def gpu(gpu_daemon):
    with tomod.Client(gpu_daemon.endpoint) as client:
        yield client


def noise(shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("shape", [SMALL, LARGE])
def test_arrays_stay_on_the_gpu(library, gpu, shape):
    theta, x = half_turn(shape[2]), noise(shape)
    with tomod.Projector(theta, volume_shape=shape, client=gpu, projector="fourier") as A:
        given = library.put(x)
        kept = [A.forward(given * (1 + i)) for i in range(20)]
        back = A.adjoint(kept[-1])
        assert gpu.status()["memory"]["ring_bytes"] == 0
        wanted = A.forward(x)
        assert np.array_equal(library.get(back), A.adjoint(library.get(kept[-1])))
        strided = library.put(np.float64(x.transpose(2, 1, 0))).swapaxes(0, 2)
        assert np.array_equal(library.get(A.forward(strided)), wanted)
        given[-1, -1, -1] = np.inf
        with pytest.raises(tomod.InvalidError, match="not finite"):
            A.forward(given)
    gpu.close()
    gc.collect()
    assert all(relative_error(library.get(each), (1 + i) * wanted) < 1e-4 for i, each in enumerate(kept))


@pytest.mark.parametrize("way", ["host", "tcp"])
def test_another_daemon_gets_copies(library, daemon, gpu_daemon, way):
    server, x = daemon.endpoint if way == "host" else gpu_daemon.tcp, noise(SMALL)
    with tomod.Projector(THETA, volume_shape=SMALL, server=server) as A:
        assert np.array_equal(library.get(A.forward(library.put(x))), A.forward(x))
    scan, settings = (
        disc_scan(THETA, 3, 40, 19.5),
        {"values": "attenuation", "center": 19.5, "server": server},
    )
    assert np.array_equal(
        library.get(tomod.recon(library.put(scan), THETA, **settings)), tomod.recon(scan, THETA, **settings)
    )


@pytest.mark.gpu
def test_calls_keep_the_callers_order_of_streams(gpu):
    torch = pytest.importorskip("torch")
    with tomod.Projector(THETA, volume_shape=SMALL, client=gpu) as A, torch.cuda.stream(torch.cuda.Stream()):
        x, results = torch.zeros(SMALL, device="cuda"), []
        for _ in range(5):
            torch.cuda._sleep(20_000_000)
            results.append(A.forward(x.add_(1)))
        for i, result in enumerate(results):
            assert torch.allclose(result, (1 + i) * results[0], rtol=2e-3) and result.any()


RIG = Rig(48, 140, source=300)
RECONS = {
    "plain": {},
    "found centre": {"center": None, "output_type": "uint8", "output_range": "auto"},
    "rows reversed": {"flip": "rows", "method": "fourier", "rows": (3, 139)},
    "tv": {"method": "tv", "iterations": 3, "rows": (60, 70)},
    "series": {"series": 60},
    "flipped cone": RIG.settings(flip="columns"),
    "whole cone": RIG.settings(method="cgls", iterations=2),
}


@pytest.mark.filterwarnings("ignore::tomod.DataWarning")
@pytest.mark.parametrize("name", RECONS)
def test_recon_makes_its_volume_on_the_gpu(library, gpu, name):
    theta = 2 * half_turn(120)
    scan = Rig(48, 140, source=300 if "cone" in name else None).scan(theta, BALLS)
    settings = {"values": "attenuation", "center": RIG.center, "client": gpu} | RECONS[name]
    found = library.get(tomod.recon(library.put(scan), library.put(theta), **settings))
    assert gpu.status()["memory"]["ring_bytes"] <= (128 << 20) + (name == "found centre") * (64 << 20)
    wanted = tomod.recon(scan, theta, **settings)
    assert (
        found.dtype == wanted.dtype and found.shape == wanted.shape and relative_error(found, wanted) < 1e-5
    )
    out = library.put(np.zeros_like(wanted))
    assert (
        tomod.recon(scan, theta, out=out, **settings) is out
        and relative_error(library.get(out), wanted) < 1e-5
    )
    assert library.get(tomod.recon(scan, theta, like=out, **settings)).shape == wanted.shape


CALLING = """
import sys, numpy, cupy, tomod
A = tomod.Projector(numpy.arange(2000.0) / 1000, volume_shape=(64, 1024, 1024), server=sys.argv[1])
x = cupy.ones(A.volume_shape, "float32")
while True:
    A.adjoint(A.forward(x))
    print(flush=True)
"""


@pytest.mark.gpu
def test_the_death_of_a_client_or_a_worker_harms_nobody(start_daemon):
    cupy = pytest.importorskip("cupy")
    daemon = start_daemon("--gpu-memory", "4GiB", devices="cuda:0")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "client/python")}
    with tomod.Projector(THETA, volume_shape=SMALL, server=daemon.endpoint) as A:
        x = cupy.asarray(noise(SMALL))
        wanted = A.forward(x)
        with subprocess.Popen(
            [sys.executable, "-c", CALLING, daemon.endpoint], stdout=subprocess.PIPE, env=environment
        ) as other:
            assert other.stdout.readline()
            time.sleep(0.01)
            other.kill()
        wait_until(lambda: "died" in daemon.log())
        assert cupy.array_equal(A.forward(x), wanted)
        (device,) = daemon.status()["devices"]
        assert device["restarts"] == 0
        os.kill(device["pid"], signal.SIGKILL)
        assert cupy.array_equal(A.forward(x), wanted)


@pytest.mark.parametrize(
    "geometry",
    [{}, {"projector": "fourier"}, Rig(5, 4, source=20).settings()],
    ids=["joseph", "fourier", "cone"],
)
def test_gradients(each_daemon, geometry):
    torch = pytest.importorskip("torch")
    device = "cuda" if each_daemon.status()["devices"][0]["name"] != "host" else "cpu"
    with tomod.Projector(
        half_turn(3), volume_shape=(4, 4, 5), precision="single", server=each_daemon.endpoint, **geometry
    ) as A:
        for function, shape in ((tomod.torch.project, (2, 4, 4, 5)), (tomod.torch.backproject, (3, 4, 5))):
            x = torch.tensor(noise(shape), dtype=torch.float64, device=device, requires_grad=True)
            # The map is linear, so a long step is exact, and stands out of float32's rounding.
            options = {"eps": 0.5, "atol": 1e-4, "rtol": 1e-4}
            assert torch.autograd.gradcheck(lambda x, function=function: function(A, x), x, **options)
        assert torch.autograd.gradgradcheck(
            lambda y: tomod.torch.backproject(A, y).square(), x, eps=0.5, atol=1e-3
        )
        tomod.torch.backproject(A, x).sum().backward()
        assert torch.allclose(x.grad.float(), A.forward(torch.ones(4, 4, 5, device=device)))
        with pytest.raises(tomod.InvalidError, match="would lose its gradient: call tomod.torch.backproject"):
            A.adjoint(x)


@pytest.mark.slow
def test_the_manual_trains_a_network(each_daemon, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("TOMOD_SERVER", each_daemon.endpoint)
    names = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/learning.md").read_text(), re.DOTALL)),
        names,
    )
    assert names["learned_error"] < 0.5 * names["plain_error"]
