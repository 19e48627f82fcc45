"""Calling helm, so that it sees no cluster, repository or plugin but those that it is given."""

import asyncio
import ctypes
import json
import os
import resource
import signal
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import PIPE
from typing import Any

from hostplane.errors import HostplaneError
from hostplane.programs import catalog

MAX_MEMORY = 2**30  # a template, or a hosted cluster's answers, could otherwise take all of the machine's

# PR_SET_PDEATHSIG. Left alive, it could go on installing what a killed operator's successor has removed.
_DIE_WITH_CALLER = partial(ctypes.CDLL(None).prctl, 1, signal.SIGKILL)
_AMBIENT = ("HELM_", "KUBECONFIG", "KUBERNETES_SERVICE_")  # the last would lead it to the cluster that we run in
_FOLDERS = ("HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR", "TMPDIR")
_GRACE = 5  # seconds in which helm marks its release failed; one that is left pending blocks the next upgrade
_MESSAGE_LENGTH = 2000


class HelmError(HostplaneError):
    """helm failed, or ran out of time."""


async def run(
    *arguments: str,
    kubeconfig: str = "",
    values: Mapping[str, Any] | None = None,
    timeout: float = 300,
    plugins: Path | None = None,
    progress: catalog.Progress | None = None,
) -> str:
    """helm's output. `kubeconfig` is the text of one; neither it nor `values` reaches a disk or a command line.

    `plugins` is a folder of them. helm is fetched if need be. Put `--` before arguments that a user wrote.
    """
    helm = (await catalog.ensure(["helm"], progress=progress))["helm"].path
    end = arguments.index("--") if "--" in arguments else len(arguments)
    command = [*arguments[:end], *([] if values is None else ["--values=-"]), *arguments[end:]]
    with (
        tempfile.TemporaryDirectory(prefix="hostplane-helm-") as folder,
        os.fdopen(os.memfd_create("kubeconfig"), "wb") as access,
    ):
        access.write(kubeconfig.encode())
        access.flush()
        process = await asyncio.create_subprocess_exec(
            helm,
            *command,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=_environment(Path(folder))
            | {"KUBECONFIG": f"/proc/self/fd/{access.fileno()}", "HELM_PLUGINS": str(plugins or folder)},
            pass_fds=[access.fileno()],
            start_new_session=True,
            preexec_fn=_DIE_WITH_CALLER,
        )
        try:
            with suppress(ProcessLookupError):
                resource.prlimit(process.pid, resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
            async with asyncio.timeout(timeout):
                output, errors = await process.communicate(b"" if values is None else json.dumps(values).encode())
        except TimeoutError:
            raise HelmError(f"helm {arguments[0]} did not finish in {timeout:g}s") from None
        finally:
            await _stop(process)
    if process.returncode:
        raise HelmError(f"helm: {_cause(errors.decode(errors='replace')) or f'exit status {process.returncode}'}")
    return output.decode(errors="replace")


def _environment(folder: Path) -> dict[str, str]:
    """The rest is kept, for proxies, CA bundles and a kubeconfig's exec plugin."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_AMBIENT)}
    return kept | dict.fromkeys(_FOLDERS, str(folder))


async def _stop(process: asyncio.subprocess.Process) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        if process.returncode is None:
            with suppress(ProcessLookupError, TimeoutError):
                os.killpg(process.pid, number)
                await asyncio.wait_for(process.wait(), _GRACE)


def _cause(errors: str) -> str:
    """One line, without the warnings that come first."""
    before, found, after = f"\n{errors}".partition("\nError: ")
    cause = (after if found else before).partition("Use --debug flag")[0]
    return " ".join(cause.split())[:_MESSAGE_LENGTH]
