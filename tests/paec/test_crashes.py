import os
import sys

from helpers import ROOT, run


def test_no_kill_full_disk_or_rival_writer_loses_an_acknowledged_segment(tiny_model, tmp_path):
    command = [sys.executable, ROOT / "tests/support/crashing.py", tmp_path / "store", tiny_model]
    single = {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}  # threads do not fork
    is_thorough = "PAEC_TEST_ALL_CRASHES" in os.environ
    # A kill goes to each of seven kinds of work in turn.
    scenarios = (
        ("full=3", "together", "kill=91") if is_thorough else ("full=1", "together", "kill=7")
    )
    lines = run(*command, *scenarios, env=single).stdout.splitlines()
    full, together, killed = (int(line.split()[1]) for line in lines)
    assert 0 < full < together < killed
