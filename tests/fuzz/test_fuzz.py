"""A short, seeded run of each fuzzer. `./run fuzz` builds them."""

import os
from pathlib import Path

import pytest

from support.programs import BIN, run

RUNS = os.environ.get("TOMOD_FUZZ_RUNS", "20000")


@pytest.mark.parametrize("name", [path.name.removeprefix("fuzz-") for path in sorted(BIN.glob("fuzz-*"))])
def test_fuzzer_finds_nothing(name, tmp_path):
    seeds = Path(__file__).parent / "corpus" / name
    assert any(seeds.iterdir())
    done = run(f"fuzz-{name}", "-seed=1", f"-runs={RUNS}", tmp_path, seeds, cwd=tmp_path)
    assert f"Done {RUNS} runs" in done.stderr
