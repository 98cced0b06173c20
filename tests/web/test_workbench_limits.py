"""The workbench keeps to its folders, and to those who have its token."""

import ctypes
import errno
import json
import struct

import h5py
import numpy as np
import pytest
import tifffile

from support import files, night
from support.programs import wait_until
from support.workbench import RefusedError, Workbench

ROUTES = ["state", "folder", "picture", "cancel_picture", "sweep", "command", "start", "cancel", "clear"]
ROUTES += ["save_settings", "load_settings", "tune_source"]
CREATE_RULESET = 444


def has_landlock():
    return ctypes.CDLL(None).syscall(CREATE_RULESET, 0, 0, 1) > 0


def without_landlock():
    """Has the kernel answer as an old one does."""
    load_number, if_equal, answer = 0x20, 0x15, 0x06
    steps = [
        (load_number, 0, 0, 0),
        (if_equal, 0, 1, CREATE_RULESET),
        (answer, 0, 0, 0x50000 | errno.ENOSYS),
        (answer, 0, 0, 0x7FFF0000),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    no_new_privileges, set_seccomp, libc = 38, 22, ctypes.CDLL(None)
    assert libc.prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert libc.prctl(set_seccomp, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


@pytest.fixture(params=[None, without_landlock], ids=["as_it_is", "without_landlock"])
def any_bench(request, start_web, daemon, folder):
    return start_web(daemon.endpoint, folder, kind=Workbench, preexec_fn=request.param)


def virtual(path, name, source, shape):
    layout = h5py.VirtualLayout(shape, "u2")
    layout[:] = h5py.VirtualSource(source, name, shape)
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset(name, layout)


def scans_that_lead_to(place, folder):
    """Each is (path, input flags)."""
    folder.mkdir(exist_ok=True)
    secret = files.exchange(place / "secret.h5")
    (place / "raw").write_bytes(files.DATA.tobytes())
    np.savetxt(place / "angles.txt", files.DEGREES)
    yield secret, {}
    yield f"{folder}/../{place.name}/secret.h5", {}
    yield f"{secret}::/exchange/data", {}
    (folder / "link.h5").symlink_to(secret)
    yield folder / "link.h5", {}
    (folder / "door").symlink_to(place)
    yield folder / "door/secret.h5", {}
    for part in ("data", "data_white", "theta"):
        yield (
            files.exchange(folder / f"{part}.h5", **{part: h5py.ExternalLink(secret, f"exchange/{part}")}),
            {},
        )
    virtual(files.exchange(folder / "virtual.h5", data=None), "exchange/data", secret, files.DATA.shape)
    yield folder / "virtual.h5", {}
    with h5py.File(files.exchange(folder / "stored.h5", data=None), "a") as file:
        file.create_dataset(
            "exchange/data", files.DATA.shape, "u2", external=[(place / "raw", 0, files.DATA.nbytes)]
        )
    yield folder / "stored.h5", {}
    own = files.exchange(folder / "own.h5")
    yield own, {"flats": str(secret)}
    yield own, {"angles": f"../{place.name}/angles.txt"}
    (folder / "tiffs").mkdir()
    for i, frame in enumerate(files.DATA):
        tifffile.imwrite((place if i == 7 else folder / "tiffs") / f"p{i:02}.tif", frame)
    (folder / "tiffs/p07.tif").symlink_to(place / "p07.tif")
    yield folder / "tiffs", {"angles": "0:180", "flats": str(own)}


def test_no_path_or_link_reads_outside(any_bench, folder):
    outside = folder.with_name("scans-private")  # which begins as the folder does
    outside.mkdir()
    for path, options in scans_that_lead_to(outside, folder):
        for view in ("xy", "projection"):
            with pytest.raises(RefusedError, match=r"leads outside|cannot be read"):
                any_bench.draw(path, options=options, view=view)
        for order in ({"output": folder / "v.h5"}, {"output": folder / "out/{name}.h5", "batch": True}):
            try:
                assert (
                    any_bench.finish(any_bench.ask("start", inputs=[path], options=options, **order)["task"])[
                        "state"
                    ]
                    == "failed"
                )
            except RefusedError as refusal:
                assert "leads outside" in str(refusal)
    for route, path in (
        ("folder", outside),
        ("folder", folder / "door"),
        ("folder", folder / ".."),
        ("load_settings", folder / "link.h5"),
    ):
        with pytest.raises(RefusedError, match=r"403 .*leads outside"):
            any_bench.ask(route, path=path)
    files.write(outside / "volume.h5", {"exchange/data": files.DATA})
    files.write(
        folder / "linked-volume.h5",
        {"exchange/data": h5py.ExternalLink(outside / "volume.h5", "exchange/data")},
    )
    virtual(folder / "virtual-volume.h5", "exchange/data", outside / "volume.h5", files.DATA.shape)
    for name in ("link.h5", "linked-volume.h5", "virtual-volume.h5"):
        with pytest.raises(RefusedError, match=r"leads outside|cannot be read"):
            any_bench.draw(folder / name, is_volume=True)
    assert {
        it["name"] for it in any_bench.ask("folder", path=folder)["entries"] if it["kind"] == "outside"
    } == {"door", "link.h5"}


def test_the_same_links_work_between_its_folders(start_web, daemon, folder):
    other = folder.with_name("raw")
    other.mkdir()
    bench = start_web(daemon.endpoint, folder, other, kind=Workbench)
    for path, options in scans_that_lead_to(other, folder):
        assert bench.draw(path, {"center": files.CENTER}, options=options)[1].any(), path


def test_nothing_is_written_outside(any_bench, folder):
    outside, scan = folder.with_name("outside"), night.write_scan(folder / "scan.h5")
    outside.mkdir()
    (outside / "kept.h5").write_text("kept")
    (folder / "door").symlink_to(outside)
    (folder / "dangling.h5").symlink_to(outside / "new.h5")
    (folder / "link.h5").symlink_to(outside / "kept.h5")
    for output in (
        outside / "v.h5",
        "../outside/v.h5",
        "door/v.h5",
        "door/",
        "dangling.h5",
        "link.h5",
        "new/../../outside/v.h5",
    ):
        with pytest.raises(RefusedError, match="leads outside"):
            any_bench.ask("start", inputs=[scan], output=output, force=True)
    with pytest.raises(RefusedError, match="leads outside"):
        any_bench.ask("save_settings", path=folder / "door/s.json")
    (folder / "a").mkdir()
    (folder / "a/.tomod-report").symlink_to(outside)
    (folder / "b").mkdir()
    (folder / "b/scan").symlink_to(outside)
    for pattern in ("a/{name}.h5", "b/{name}/v.h5", "b/{name}/"):
        assert (
            any_bench.finish(any_bench.ask("start", inputs=[scan], output=pattern, batch=True)["task"])[
                "state"
            ]
            == "failed"
        )
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("kept.h5", "kept")]


@pytest.mark.skipif(not has_landlock(), reason="the kernel has no Landlock")
def test_even_a_single_number_is_not_read_through_a_link(bench, folder):
    name = "measurement/instrument/detector/actual_pixel_size_x"
    for place, found in ((folder, True), (folder.parent, False)):
        files.write(place / f"size-{found}.h5", {name: 6.5}, actual_pixel_size_x="um")
        scan = files.write(
            files.exchange(folder / f"{found}.h5"),
            {name: h5py.ExternalLink(place / f"size-{found}.h5", name)},
        )
        assert (bench.draw(scan)[0]["settings"]["pixel_size"] != "none") == found


def test_every_route_needs_the_token(bench, folder):
    wrong = bench.token[:-1] + ("0" if bench.token[-1] != "0" else "1")
    for route in ROUTES:
        for given in ({}, {"Authorization": "Bearer "}, {"Authorization": f"Bearer {wrong}"}):
            response = bench.request(
                f"/api/workbench/{route}", "POST", "{}", Content_Type="application/json", **given
            )
            assert response.status == 401 and b"token" in response.body
    headers = {"Content_Type": "application/json", "Authorization": f"Bearer {bench.token}"}
    assert (
        bench.request("/api/workbench/state", "POST", "{}", Origin="http://other.test", **headers).status
        == 403
    )
    for path in ("/", "/workbench", "/api/state", "/api/form", "/metrics"):
        assert not any(secret.encode() in bench.request(path).body for secret in (bench.token, str(folder)))


def test_a_scan_from_a_file_is_on_no_open_route_and_reaches_no_watcher(bench, start_web, daemon, folder):
    watcher, scan = daemon.client(), night.write_scan(folder / "confidential.h5")
    watcher.call("watch")
    bench.draw(scan)
    bench.wait_for_whole(scan)
    task = bench.ask(
        "start",
        inputs=[scan],
        output="v.h5",
        settings={"method": "sirt", "iterations": "10000", "size": "999"},
    )["task"]
    wait_until(lambda: bench.task(task)["things"])
    held = next(it["scan"] for it in daemon.status()["scans"] if it["kind"] == "held")
    for site in (bench, start_web(daemon.endpoint)):
        site.wait_for_health(200)
        site.control(scan=held)
        first = site.state()["serial"]
        state = wait_until(
            lambda site=site, first=first: (state := site.state())["serial"] > first + 3 and state
        )
        assert state["status"]["scans"] == state["status"]["jobs"] == [] and "confidential" not in json.dumps(
            state
        )
        assert {site.request(f"/api/pictures/{plane}").status for plane in ("xy", "projection")} == {503}
    assert "scan" not in watcher.call("next_scan")
