"""A throwaway cluster, as a test sees it."""

import asyncio
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from hostplane.errors import HostplaneError
from hostplane.kube.config import Config
from hostplane.programs import catalog, logs


@dataclass(frozen=True)
class Cluster:
    kubeconfig: Path
    """An administrator's."""
    config: Config
    """The same access, with `server`, `ca`, `certificate` and `key` as text."""
    version: str
    folder: Path
    """Each component's files, data and log are in a folder of its name under this one."""

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        """kubectl's output. A failure raises, with kubectl's message."""
        with ThreadPoolExecutor(1) as elsewhere:  # this thread may be running an event loop
            program = elsewhere.submit(asyncio.run, catalog.kubectl(self.version)).result()
        command = [program, f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/.kubectl", *arguments]
        done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, text=True, check=False)
        if done.returncode:
            raise HostplaneError(f"kubectl exited with status {done.returncode}: {done.stderr.strip()}")
        return done.stdout

    def logs(self, lines: int = 30) -> dict[str, str]:
        """The end of each component's log."""
        return {path.parent.name: "\n".join(logs.tail(path)[-lines:]) for path in sorted(self.folder.glob("*/log"))}
