"""What a real cluster can tell about what was done to it."""

import re
from collections import Counter

import psutil

from hostplane.errors import HostplaneError
from hostplane.kube import kinds
from hostplane.kube.client import Client


async def writes(client, *resources):
    """How many requests to change these resources the API server has had, whether or not they changed anything."""
    text = (await client.send("GET", "/metrics")).decode()
    pattern = r'^apiserver_request_total\{.*,resource="(\w+)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\d+)$'
    counts = Counter()
    for resource, count in re.findall(pattern, text, re.M):
        counts[resource] += int(count)
    return sum(counts[resource] for resource in resources)


async def is_refused(config):
    async with Client(config) as client:
        try:
            await client.list_all(kinds.NAMESPACE)
        except HostplaneError as error:
            return getattr(error, "status", None) == 401 or "CERTIFICATE_VERIFY_FAILED" in str(error)
    return False


def processes_under(folder):
    """Those that run in that folder or below it, as every supervised program does."""
    every = psutil.process_iter(["cwd", "status"])
    return [
        each for each in every if (each.info["cwd"] or "").startswith(str(folder)) and each.info["status"] != "zombie"
    ]


def pids(states):
    return {name: state.pid for name, state in states.items()}


def restarted(before, after):
    return {name for name in after if after[name].pid != before[name].pid}
