"""The wheel and the code in the docs, run outside the checkout."""

import re
import sys
import zipfile

from helpers import ROOT, run, write_lines


def test_the_wheel_translates_outside_the_checkout(tmp_path, t5_store):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        names = set(archive.namelist())
    assert {
        "paec_fairseq_compat.pth",
        "user_dir/__init__.py",
        "paec/demo_data/LICENSES.txt",
    } <= names
    code = "import paec.cli; print(paec.cli.__file__, flush=True); paec.cli.main()"
    result = run(
        *(sys.executable, "-c", code, "translate", t5_store),
        input="Changes have not been saved.",
        env={"PYTHONPATH": str(tmp_path / "site")},
        cwd=tmp_path,
    )
    origin, translation = result.stdout.splitlines()
    assert origin.startswith(str(tmp_path))
    assert "Änderungen" in translation


def python_in(page):
    return re.search(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)[1]


def test_the_code_in_the_manual_runs(cli, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(python_in("paec.md"), {})
    assert "Änderungen wurden nicht gespeichert." in capfd.readouterr().out

    write_lines(tmp_path / "near.py", [python_in("paec-controllers.md")])
    source = write_lines(tmp_path / "source", ["Changes have been lost."])
    assert (
        "Änderungen" in cli("translate", "my-store", source, "--controller", "near.py:NearOnly").out
    )
