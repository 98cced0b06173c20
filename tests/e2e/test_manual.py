"""The manual's commands and links. Its Python examples are tested with their topics."""

import os
import re
import subprocess

import pytest

from support.programs import BIN, ROOT, run
from support.scans import read_volume

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def shell_example(page, containing):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return next(block for block in blocks if containing in block)


def run_shell(script, daemon, folder):
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "TOMOD_SERVER": daemon.endpoint}
    done = subprocess.run(["sh", "-ec", script], env=environment, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_the_first_reconstruction(daemon, tmp_path):
    run_shell(shell_example("README.md", "tomoctl recon"), daemon, tmp_path)
    assert read_volume(tmp_path / "volume.h5").shape == (32, 512, 512)
    assert (tmp_path / "slice.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_guide_and_its_sweeps(daemon, tmp_path):
    run_shell(shell_example("docs/guide.md", "tomoctl recon"), daemon, tmp_path)
    run_shell(shell_example("docs/artefacts.md", "tomoctl sweep"), daemon, tmp_path)
    assert {path.stem for path in tmp_path.glob("*.png")} == {"centres", "rings", "cupping"}
    assert (tmp_path / "volumes/scan.zarr").is_dir()


@pytest.mark.slow
def test_the_first_feed(start_daemon, tmp_path):
    daemon = start_daemon()
    script = shell_example("docs/live.md", "tomoctl replay")
    run_shell(
        script.replace("tcp://127.0.0.1:9667", f"ipc://{daemon.folder}/detector") + "wait", daemon, tmp_path
    )
    (scan,) = daemon.status()["scans"]
    assert scan["state"] == "ended" and scan["lines_stored"] == 800 * scan["rows"]


def test_every_command_has_the_flags_that_it_is_shown_with():
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", "")
    flags = {}
    for name, rest in re.findall(r"(?:^|`|&& |sudo )tomoctl ([a-z]+)([^`\n#&]*)", text, re.MULTILINE):
        flags.setdefault(name, set()).update(re.findall(r"(?<= )--[a-z-]+", rest))
    assert len(flags) >= 10
    for name, shown in flags.items():
        assert shown <= set(re.findall(r"--[a-z-]+", run("tomoctl", name, "--help").stdout)), name


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in anchors, (page.name, path, anchor)
