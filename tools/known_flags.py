"""Rewrite src/hostplane/api/known_flags.json from upstream's programs. Run it after changing the supported versions."""

import asyncio
import json
import re
import subprocess
from pathlib import Path

from hostplane.api import versions
from hostplane.api.cluster import Spec
from hostplane.kube.client import Client
from hostplane.programs import catalog
from hostplane.testing.throwaway import throwaway

PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
TABLE = Path(__file__).parents[1] / "src/hostplane/api/known_flags.json"


async def known(version, client):
    """--help leaves out stable and deprecated gates, which the metrics list. Only trying one shows if it is locked."""
    programs = await catalog.ensure(PROGRAMS, version)
    helps = {name: subprocess.check_output([found.path, "--help"], text=True) for name, found in programs.items()}
    flags = {name: sorted(set(re.findall(r"^ {2,6}(?:-\w, )?--([\w-]+)", text, re.M))) for name, text in helps.items()}
    gates = sorted(set(re.findall(r"kube:(\w+)=true\|false", helps["kube-apiserver"])))
    metrics = (await client.send("GET", "/metrics")).decode()
    every = re.findall(r'^kubernetes_feature_enabled\{name="(\w+)".*\} (\d)$', metrics, re.M)
    unlisted = {name: on == "1" for name, on in every if name not in gates}
    flipped = ",".join(f"{name}={str(not on).lower()}" for name, on in unlisted.items())
    command = [programs["kube-scheduler"].path, f"--feature-gates={flipped}", "--kubeconfig=/absent", "--secure-port=0"]
    refusal = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    locked = {name: unlisted[name] for name in re.findall(r"cannot set feature gate (\w+) to", refusal)}
    return {
        "flags": flags,
        "gates": sorted({*gates, *unlisted} - {*locked}),
        "locked_gates": dict(sorted(locked.items())),
    }


async def main():
    table = {minor: {"flags": {}, "gates": [], "locked_gates": {}} for minor in versions.PATCHES}
    TABLE.write_text(json.dumps(table))
    for minor, version in versions.PATCHES.items():
        async with throwaway(Spec(version=version)) as cluster, Client(cluster.config) as client:
            table[minor] = await known(version, client)
    lines = (f'"{minor}": {json.dumps(each)}' for minor, each in table.items())
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    asyncio.run(main())
