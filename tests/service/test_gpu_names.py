"""Finding NVIDIA's cards, with stand-ins for the driver's programs and for the CUDA worker."""

import os
import subprocess

import pytest

from support.programs import BIN, ROOT, run

CARDS = ["GPU-aaaa1111-0000-0000-0000-000000000000", "GPU-bbbb2222-0000-0000-0000-000000000000"]
INSTANCES = ["MIG-cccc3333-0000-0000-0000-000000000000", "MIG-dddd4444-0000-0000-0000-000000000000"]


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def make_nodes(folder, modprobe):
    """(status, the calls of nvidia-modprobe). The driver's folder appears with the first."""
    write_script(
        folder / "nvidia-modprobe", f'echo "$*" >>calls\n[ -e driver ] || mv unloaded driver\n{modprobe}'
    )
    environment = {"PATH": f"{folder}:{os.environ['PATH']}"}
    done = subprocess.run([ROOT / "etc/tomod-nvidia-nodes", "driver"], cwd=folder, env=environment)
    return done.returncode, (folder / "calls").read_text().splitlines()


@pytest.mark.parametrize(
    ("modprobe", "status"), [("", 0), ('[ "$2" != 3 ]', 1)], ids=["sound", "one card fails"]
)
def test_every_card_and_instance_gets_its_nodes(tmp_path, modprobe, status):
    instances = [f"capabilities/gpu3/mig/{part}/access" for part in ("gi1", "gi2", "gi1/ci0", "gi2/ci0")]
    files = {f"gpus/0000:{bus}:00.0/information": minor for bus, minor in (("3b", 3), ("af", 0), ("d8", 10))}
    for name in [*files, *instances, "capabilities/mig/config"]:
        (path := tmp_path / "unloaded" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"Model: \t\t A100\nDevice Minor: \t {files.get(name)}\nGPU Excluded:\t No\n")
    wanted = ["-c 255", "-c 3", "-c 0", "-c 10", "-u -c 0", *(f"-f driver/{name}" for name in instances)]
    assert make_nodes(tmp_path, modprobe) == (status, wanted)


def test_a_driver_that_does_not_load_is_asked_once(tmp_path):
    (tmp_path / "unloaded").mkdir()
    assert make_nodes(tmp_path, "false") == (1, ["-c 255"])


@pytest.fixture
def workers(tmp_path):
    """As with CUDA, an instance shows only to a process whose environment names it, and then as device 0."""
    write_script(
        tmp_path / "tomod-worker-cuda",
        f"""[ "$1" ] || exec "{BIN}/tomod-worker-host"
case $CUDA_VISIBLE_DEVICES in
{"|".join(INSTANCES)}) echo "0 GPU-${{CUDA_VISIBLE_DEVICES#MIG-}}" ;;
MIG-*) echo "no CUDA-capable device is detected"; exit 1 ;;
*) echo "0 {CARDS[0]}"; echo "1 {CARDS[1]}" ;;
esac""",
    )
    return tmp_path


def test_cards_and_instances_are_found_by_their_uuids(start_daemon, workers):
    names = ",".join(f"cuda:{name}" for name in ("gpu-BBBB", *INSTANCES))
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "0,1"}
    daemon = start_daemon("--worker-directory", workers, devices=names, memory="8MiB", env=environment)
    devices = daemon.status()["devices"]
    assert [device["name"] for device in devices] == ["cuda:1", "cuda:MIG-cccc3333", "cuda:MIG-dddd4444"]
    assert [device["uuid"] for device in devices] == [CARDS[1], *INSTANCES]
    for device, visible in zip(devices, ["0,1", *INSTANCES], strict=True):
        with open(f"/proc/{device['pid']}/environ") as file:
            found = [entry for entry in file.read().split("\0") if entry.startswith("CUDA_VISIBLE_DEVICES=")]
        assert found == [f"CUDA_VISIBLE_DEVICES={visible}"]


def test_an_unknown_instance_is_an_error(workers):
    flags = ["--listen", f"ipc://{workers}/s", "--memory", "8MiB", "--worker-directory", workers]
    said = run("tomod", *flags, "--devices", "cuda:MIG-eeee", status=1).stderr
    assert "no cuda device MIG-eeee" in said and "nvidia-smi -L" in said


@pytest.mark.gpu
def test_the_log_says_which_card_a_number_is(gpu_daemon):
    query = ["nvidia-smi", "--query-gpu=pci.bus_id", "--format=csv,noheader"]
    uuid = gpu_daemon.status()["devices"][0]["uuid"]
    address = subprocess.check_output([*query, f"--id={uuid}"], text=True).strip()[-12:]
    assert f"cuda:0 is {uuid}, at PCI address {address}".lower() in gpu_daemon.log().lower()
