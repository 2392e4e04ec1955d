import sys

from helpers import ROOT, run


def test_no_kill_full_disk_or_rival_writer_loses_an_acknowledged_segment(tiny_model, tmp_path):
    command = [sys.executable, ROOT / "tests/support/crashing.py", tmp_path / "store", tiny_model]
    single = {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}  # threads do not fork
    lines = run(*command, "full", "together", "kill", env=single).stdout.splitlines()
    full, together, killed = (int(line.split()[1]) for line in lines)
    assert 0 < full < together < killed
