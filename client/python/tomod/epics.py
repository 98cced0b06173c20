"""EPICS pvAccess: areaDetector's frames in, and three live slices out. `tomod-epics` runs either or both."""

import argparse
import contextlib
import logging
import signal
import sys
from collections.abc import Sequence

from tomod._epics_feed import QUEUE_FRAMES, Feed
from tomod._epics_views import MAX_RATE_HZ, MAX_SIZE, Views
from tomod._errors import Error, InvalidError

__all__ = ["Feed", "Views", "main"]

DAEMON_FLAGS = ("server", "key_file", "server_key", "timeout_s")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tomod-epics",
        "%(prog)s --pv NAME --projections N --angles 0:180 [--prefix PREFIX] [OPTION]...",
        "Turn an areaDetector's pvAccess frames into scans, and serve live slices as an image PV.",
        "Any other flag is one of `tomoctl feed --help`. An NDAttribute is named as ndattr.NAME.",
        allow_abbrev=False,
    )
    add = parser.add_argument_group("Frames in").add_argument
    add("--pv", metavar="NAME", help="The pvAccess plugin's NTNDArray, such as cam:Pva1:Image")
    add("--flats-pv", metavar="NAME", help="A PV with the mean flat, such as tomoscan's StreamFlatFields")
    add("--darks-pv", metavar="NAME", help="Likewise for the dark")
    text = "Frames that the IOC and the monitor may each queue [%(default)s]"
    add("--pv-queue", metavar="N", type=int, default=QUEUE_FRAMES, help=text)
    add = parser.add_argument_group("Slices out").add_argument
    add("--prefix", help="Serve PREFIXImage, and the controls PREFIXRow, Y, X, Center and Filter")
    text = "Pixels on a slice's longer side, at most [%(default)s]"
    add("--max-size", metavar="N", type=int, default=MAX_SIZE, help=text)
    text = "Images a second, at most [%(default)s]"
    add("--max-rate-hz", metavar="NUMBER", type=float, default=MAX_RATE_HZ, help=text)
    add("--span", choices=("all", "half_turn"), default="all", help="The frames that the slices show [all]")
    add = parser.add_argument_group("The daemon").add_argument
    add("--server", metavar="TEXT", help="As ipc://PATH or tcp://HOST:PORT [$TOMOD_SERVER, or the system's]")
    add("--key-file", metavar="TEXT", help="This client's key, for TCP [$TOMOD_KEY_FILE]")
    add("--server-key", metavar="TEXT", help="The daemon's public key, for TCP [$TOMOD_SERVER_KEY]")
    add("--timeout-s", metavar="NUMBER", help="Seconds that the daemon may be silent [10]")
    return parser


def serve(given: argparse.Namespace, feed_flags: list[str]) -> int:
    daemon = {name: getattr(given, name) for name in DAEMON_FLAGS}
    with contextlib.ExitStack() as parts:
        if given.prefix is not None:
            looks = {"max_size": given.max_size, "max_rate_hz": given.max_rate_hz, "span": given.span}
            parts.enter_context(Views(given.prefix, **looks, **daemon))
        while not given.pv:
            signal.pause()
        sources = {"flats_pv": given.flats_pv, "darks_pv": given.darks_pv, "pv_queue": given.pv_queue}
        return parts.enter_context(Feed(given.pv, *feed_flags, **sources, **daemon)).wait()


def main(arguments: Sequence[str] | None = None) -> int:
    """The program tomod-epics. Returns its exit status: 0 done, 1 failed, 2 wrong usage."""
    parser = make_parser()
    given, feed_flags = parser.parse_known_args(arguments)
    if not given.pv and given.prefix is None:
        parser.error("give --pv to take frames, --prefix to serve slices, or both")
    if not given.pv and (feed_flags or given.flats_pv or given.darks_pv):
        parser.error(f"{feed_flags[0] if feed_flags else 'a PV of flats or darks'} needs --pv")
    logging.basicConfig(format="tomod-epics: %(message)s")
    logging.getLogger("tomod").setLevel(logging.WARNING if "--quiet" in feed_flags else logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return serve(given, feed_flags)
    except KeyboardInterrupt:
        return 0
    except Error as error:
        print(f"tomod-epics: {error}", file=sys.stderr)
        return 2 if isinstance(error, InvalidError) else 1


if __name__ == "__main__":
    sys.exit(main())
