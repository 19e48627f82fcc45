import os
import sys
import zipfile
from pathlib import Path

from tests.support.command import manifest
from tests.support.programs import run

ROOT = Path(__file__).parents[1]


async def test_a_wheel_holds_every_file_of_the_package_and_works_outside_the_checkout(tmp_path):
    await run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = set(wheel.namelist())
    source = (path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert {str(path.relative_to(ROOT / "src")) for path in source} <= packed
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    assert "kind: StatefulSet" in await run(
        sys.executable, "-Pm", "hostplane", "render", "-f", "-", stdin=manifest("a"), env=env
    )
