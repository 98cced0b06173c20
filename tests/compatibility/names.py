"""Today's public names, a line for each promise. A later release may add lines, and must keep them all."""

import dataclasses
import importlib
import inspect
import json
import re
import subprocess

from support import night, scans
from support.programs import BIN, ROOT, run
from support.web import Web
from support.workbench import Workbench

HEADER = ROOT / "client" / "lib" / "tomod.h"
HIDDEN_BASES = ("object", "BaseException", "Closing")


def output_of(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def library(folder, header=HEADER):
    shared = BIN.parent / "lib" / "libtomod.so"
    yield from re.findall(r"SONAME +(\S+)", output_of("objdump", "-p", shared))
    yield from (f"exports {name}" for name in re.findall(r" T (tomod_\w+)", output_of("nm", "-D", shared)))

    text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
    numbers = re.findall(r"(TOMOD_\w+) = ", text)
    numbers.append("sizeof(tomod_error)")  # the caller allocates it, and it states no size
    for struct, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.DOTALL):
        for kind, members in re.findall(r"((?:const )?\w+) ([^;]+);", body):
            for star, member in re.findall(r"(\*?)(\w+)[^,]*", members):
                yield f"{struct}.{member} is {kind}{star}"
                numbers.append(f"offsetof({struct}, {member})")
    prints = "".join(f'printf("{number} = %d\\n", (int){number});' for number in numbers)
    (folder / "layout.c").write_text(f'#include <stdio.h>\n#include "{header}"\nint main() {{{prints}}}')
    output_of("gcc", "-aux-info", "prototypes", "-o", "layout", "layout.c", cwd=folder)
    yield from output_of(folder / "layout").splitlines()
    yield from re.findall(r"tomod\.h:.* extern (.*);", (folder / "prototypes").read_text())


def flags_in(title, text):
    """From a --help: each flag with the kind of its value, its default, and its choices."""
    for flag, kind, meaning in re.findall(r"^  ((?:-o, )?--\S+)((?: [A-Z:.]+(?= ))*) +(.*)", text, re.M):
        meaning, default = re.fullmatch(r"(.*?)( \[[^ \]]+\])?", meaning).groups("")
        yield f"{title} {flag}{kind}{default}"
        if kind == " NAME":
            yield from (f"{title} {flag} {name}" for name in re.split(", | or ", meaning.split(": ")[-1]))


def commands():
    """The settings are among the flags, with their defaults and choices."""
    yield from flags_in("tomod", run("tomod", "--help").stdout)
    for name in re.findall(r"^  ([a-z]+)  ", run("tomoctl", "--help").stdout, re.M):
        yield from flags_in(f"tomoctl {name}", run("tomoctl", name, "--help").stdout)


def web(daemon):
    angles_rad = scans.half_turn(12)
    with daemon.client() as client:
        frames = scans.disc_scan(angles_rad, 2, 16, 7.5)
        scan = client.open_scan(frames, angles_rad, settings={"values": "attenuation", "center": 7.5})
        client.send(scan, frames)
    site = Web(daemon.endpoint)
    try:
        site.wait_for_health(200)
        planes = site.state()["planes"]
        for plane in planes:
            yield from (f"a picture has {member}" for member in site.picture(plane)[0])
        for path in [
            "/",
            "/workbench",
            "/api/form",
            "/healthz",
            "/metrics",
            "/api/state",
            *(f"/api/pictures/{name}" for name in planes),
        ]:
            response = site.request(path)
            yield f"GET {path} gives {response.status} {response.getheader('Content-Type').split(';')[0]}"
        state = json.loads(site.post("{}").body)
        yield from (f"the state has {member}" for member in state)
        for control, value in state["controls"].items():
            yield f"POST /api/controls {control} gives {site.post(json.dumps({control: value})).status}"
        metrics = site.request("/metrics").body.decode()
        yield from re.findall(r"^# TYPE (.*)", metrics, re.M)
        for metric, labels in re.findall(r"^(\w+)\{(.*)\}", metrics, re.M):
            yield from (f"{metric} has the label {label}" for label in re.findall(r'(\w+)="', labels))
    finally:
        site.stop()


def workbench(daemon, folder):
    """Each route is given all its fields, so that it refuses one that is gone."""
    scan, bench = night.write_scan(folder / "scan.h5"), Workbench(daemon.endpoint, folder)
    chosen = {"settings": {"center": "16.25"}, "options": {"angles": "0:180"}}
    order = {
        "inputs": [scan],
        "output": "v.h5",
        **dict.fromkeys(["batch", "force", "compress", "parts", "pyramid"], False),
        **chosen,
    }
    try:
        for view in ("xy", "xz", "yz", "volume", "projection", "sinogram"):
            header, _ = bench.draw(
                scan, view=view, is_volume=False, position=1, time=0, max_size=16, channel="a", **chosen
            )
            yield from (f"the picture {view} has {member}" for member in header)
        for name, fields in {
            "command": order,
            "start": order,
            "state": {},
            "cancel": {"task": 1},
            "cancel_picture": {"channel": "a"},
            "clear": {},
            "sweep": {"vary": "bin=1,2"},
            "save_settings": {"path": "s.json", "beside": scan, "force": True, **chosen},
            "load_settings": {"path": folder / "s.json"},
            "folder": {"path": folder},
        }.items():
            answer = bench.ask(name, **fields)
            yield f"{name} takes ({', '.join(fields)})"
            yield from (f"{name} gives {member}" for member in answer)
            for part in {"tasks", "entries", "open"} & answer.keys():
                yield from (f"{name} gives {part} with {member}" for member in answer[part][0])
    finally:
        bench.stop()


def parameters_of(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    required = [each.name for each in parameters if each.default is each.empty and "*" not in str(each)]
    yield f"{name} requires ({', '.join(required)})"
    for at, each in enumerate(parameters):
        yield f"{name} takes {each.replace(annotation=each.empty)}"
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{name} takes {each.name} at {at}"


def members_of(name, kind):
    yield from (
        f"{name} is a {base.__name__}" for base in kind.__mro__[1:] if base.__name__ not in HIDDEN_BASES
    )
    yield from (f"{name}.{field} is at {at}" for at, field in enumerate(getattr(kind, "_fields", ())))
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
    elif inspect.isfunction(kind.__init__):
        yield from (
            f"{name}.{it}" for it in re.findall(r"self\.([a-z]\w*)[: ]", inspect.getsource(kind.__init__))
        )
        if kind.__name__ not in ("Scan", "Job", "View"):  # only the package makes these
            yield from parameters_of(name, kind)
    for member, value in inspect.getmembers(kind):
        if inspect.isfunction(value) and (member[0] != "_" or member in ("__iter__", "__enter__")):
            yield from parameters_of(f"{name}.{member}", value)
        elif isinstance(value, property):
            yield f"{name}.{member}"


def python():
    for module in map(importlib.import_module, ("tomod", "tomod.dask", "tomod.epics")):
        for name in module.__all__:
            value = getattr(module, name)
            yield from (members_of if inspect.isclass(value) else parameters_of)(
                f"{module.__name__}.{name}", value
            )
    yield from (
        f"tomod-epics {flag}" for flag in re.findall(r"^  (--\S+)", module.make_parser().format_help(), re.M)
    )
