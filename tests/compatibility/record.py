"""Records today's build as a release: `python -m compatibility.record RELEASE [names|wire|files]...`"""

import json
import shutil
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from compatibility import conversations, names
from compatibility.replay import Line

from support.daemon import Daemon
from support.programs import run
from support.workbench import Workbench

LATER_FORMATS = ["later.zarr", "later.nrrd", "later.vgi", "later.ome.tif"]
FILES = [
    "phantom -o scan.h5 --width 16 --height 2 --projections 12 --center 7.75",
    "phantom -o cone.h5 --width 12 --height 4 --projections 12 --beam cone --source-axis 60mm"
    " --source-detector 120mm --pixel-size 1mm",
    "recon scan.h5 -o volume.h5 --center 7.75 --filter hann --pixel-size 2um --unit 1/mm",
    "recon scan.h5 -o volume.tif --center 7.75 --angles 10:190 --output-type uint16 --output-range -0.1:0.3",
    "recon cone.h5 -o cone-volume.h5 --center 5.5",
    "project volume.h5 -o projected-h5.h5 --projections 12",
    "project volume.tif -o projected-tif.h5 --projections 12",
    "recon projected-h5.h5 -o projected-volume.h5",
    *(f"recon scan.h5 -o {name} --center 7.75 --pixel-size 2um" for name in LATER_FORMATS),
    "sweep scan.h5 --vary filter=ramp,hann -o sweep.h5 --center 7.75",
    "batch scan.h5 -o batch/{name}.h5 --center 7.75",
]


@contextmanager
def fresh_daemon():
    daemon = Daemon(memory="64MiB")
    try:
        yield daemon
    finally:
        daemon.stop()


def record_names(release):
    with fresh_daemon() as daemon, tempfile.TemporaryDirectory() as scratch:
        found = {
            "library": names.library(Path(scratch)),
            "commands": names.commands(),
            "web": names.web(daemon),
            "workbench": names.workbench(daemon, Path(scratch)),
            "python": names.python(),
        }
        for part, lines in found.items():
            (release / f"{part}.txt").write_text("".join(f"{line}\n" for line in sorted(set(lines))))
    shutil.copy(names.HEADER, release)


def record_wire(release):
    (release / "wire").mkdir(exist_ok=True)
    for conversation in conversations.ALL:
        with fresh_daemon() as daemon, closing(Line(daemon)) as line:
            conversation(talk := conversations.Recorder(line))
        lines = (json.dumps(step, separators=(",", ":")) + "\n" for step in talk.steps)
        (release / "wire" / f"{conversation.__name__}.jsonl").write_text("".join(lines))


def record_files(release):
    """They are made elsewhere, since a volume stores its input's path."""
    with fresh_daemon() as daemon, tempfile.TemporaryDirectory() as scratch:
        for line in FILES:
            run("tomoctl", *line.split(), cwd=scratch, env={"TOMOD_SERVER": daemon.endpoint})
        bench = Workbench(daemon.endpoint, scratch)
        bench.ask(
            "save_settings", path=f"{scratch}/settings.json", settings={"center": "7.75", "pixel_size": "2um"}
        )
        bench.stop()
        shutil.copytree(scratch, release / "files", dirs_exist_ok=True)


PARTS = {"names": record_names, "wire": record_wire, "files": record_files}

if __name__ == "__main__":
    folder = Path(__file__).parent / sys.argv[1]
    folder.mkdir(exist_ok=True)
    for name in sys.argv[2:] or PARTS:
        PARTS[name](folder)
