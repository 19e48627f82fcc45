"""Putting a Workload's seeds in its data folder. In a pod, an init container runs this module."""

import sys
import zlib
from base64 import b64decode, b64encode
from pathlib import Path

from hostplane import files


def plant(path: Path, content: bytes) -> None:
    if not path.exists():
        for folder in reversed(path.parents):
            files.private_folder(folder)
        files.write_private(path, content)


def command(path: str, content: bytes) -> list[str]:
    return ["python3", "-m", __name__, path, b64encode(zlib.compress(content)).decode()]


if __name__ == "__main__":
    plant(Path(sys.argv[1]), zlib.decompress(b64decode(sys.argv[2])))
