"""The wheel, run outside the checkout."""

import sys
import zipfile

from helpers import ROOT, run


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
