"""A short, seeded run of each fuzzer. `./run fuzz` builds them."""

import os
from pathlib import Path

import pytest

from support.programs import BIN, run

RUNS = int(os.environ.get("TOMOD_FUZZ_RUNS", "20000"))
# An input of requests is a whole session.
SHARES = {"requests": 0.25}
# Leaks are still found at the end. A search after each of libconfig's own would take most of the time.
FLAGS = {"config": ["-detect_leaks=0"]}


@pytest.mark.parametrize("name", [path.name.removeprefix("fuzz-") for path in sorted(BIN.glob("fuzz-*"))])
def test_fuzzer_finds_nothing(name, tmp_path):
    seeds = Path(__file__).parent / "corpus" / name
    assert any(seeds.iterdir())
    runs = int(RUNS * SHARES.get(name, 1))
    done = run(
        f"fuzz-{name}", "-seed=1", f"-runs={runs}", *FLAGS.get(name, []), tmp_path, seeds, cwd=tmp_path
    )
    assert f"Done {runs} runs" in done.stderr
