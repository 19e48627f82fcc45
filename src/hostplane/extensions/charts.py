"""Getting a deployment's chart, once for all of its installations."""

import asyncio
import ipaddress
import json
import re
import tempfile
from base64 import b64decode
from dataclasses import dataclass
from pathlib import Path

from yarl import URL

from hostplane.errors import InputError
from hostplane.extensions import archive, helm_yaml
from hostplane.extensions.failures import InvalidError
from hostplane.extensions.upgrading import RENDER_SECONDS
from hostplane.kube.kinds import Object
from hostplane.programs import helm

MAX_PULLED_BYTES = 8 * 2**20
_PULL_SECONDS = 60
_CRD_FILE = re.compile(r"(charts/[^/]+/)*crds/.*\.(yaml|yml|json)", re.IGNORECASE)
_TEMPLATE = re.compile(r"(charts/[^/]+/)*(templates/.*|values\.schema\.json)")


@dataclass(frozen=True)
class Source:
    """A tarball in base64, or where to pull one."""

    inline: str = ""
    url: str = ""
    docker_config: str = ""
    ca: str = ""


@dataclass(frozen=True)
class Chart:
    archive: bytes
    schema: Object
    has_crds: bool

    async def crds(self, values: Object) -> list[Object]:
        """The objects in crds/, of the chart and of the subcharts that `values` enable."""
        if not self.has_crds:
            return []
        files = await asyncio.to_thread(archive.read, self.archive)
        paths = sorted(filter(_CRD_FILE.fullmatch, files))
        if any(path.startswith("charts/") for path in paths):
            manifests = [await _enabled_crds(files, values)]
        else:
            manifests = [files[path] for path in paths]
        return [obj for manifest in manifests for obj in await asyncio.to_thread(helm_yaml.load, manifest)]


class Charts:
    def __init__(self) -> None:
        self._held: dict[str, tuple[Source, Chart]] = {}
        self._locks: dict[str, asyncio.Lock] = {}

    async def get(self, deployment: str, source: Source) -> Chart:
        async with self._locks.setdefault(deployment, asyncio.Lock()):
            held = self._held.get(deployment)
            if held is None or held[0] != source:
                data = await _pull(source) if source.url else _decode(source.inline)
                held = self._held[deployment] = source, await asyncio.to_thread(_open, data)
            return held[1]

    def forget(self, deployment: str) -> None:
        self._held.pop(deployment, None)
        self._locks.pop(deployment, None)


def _decode(inline: str) -> bytes:
    try:
        return b64decode("".join(inline.split()), validate=True)
    except ValueError as error:
        raise InvalidError(f"the chart is not in base64: {error}", "ChartInformationInvalid") from None


def _open(data: bytes) -> Chart:
    try:
        files = archive.read(data)
        schema = json.loads(files.get("values.schema.json") or "{}")
    except InputError as error:
        raise InvalidError(str(error)) from None
    except (ValueError, RecursionError) as error:
        raise InvalidError(f"values.schema.json is not JSON: {error}") from None
    return Chart(data, schema if isinstance(schema, dict) else {}, any(map(_CRD_FILE.fullmatch, files)))


async def _pull(source: Source) -> bytes:
    with tempfile.TemporaryDirectory(prefix="hostplane-") as name:
        flags = [f"--destination={name}"]
        for flag, content in {"registry-config": source.docker_config, "ca-file": source.ca}.items():
            if content:
                Path(name, flag).write_text(content)
                flags.append(f"--{flag}={name}/{flag}")
        try:
            if not source.ca and _is_loopback(URL(source.url).host or ""):
                flags.append("--plain-http")
            await helm.run("pull", *flags, "--", source.url, timeout=_PULL_SECONDS)
        except (helm.HelmError, ValueError) as error:
            raise InvalidError(f"{source.url}: {error}", "OCIChartCannotBePulled", passing=True) from None
        pulled = next(Path(name).glob("*.tgz"))
        if pulled.stat().st_size > MAX_PULLED_BYTES:
            raise InvalidError(f"{source.url} is larger than {MAX_PULLED_BYTES // 2**20} MiB")
        return pulled.read_bytes()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def _enabled_crds(files: archive.Files, values: Object) -> bytes:
    """Helm decides which subcharts are on. Templates are left out, as they may need these very CRDs to render."""
    bare = {path: content for path, content in files.items() if not _TEMPLATE.fullmatch(path)}
    with tempfile.NamedTemporaryFile(prefix="hostplane-", suffix=".tgz") as file:
        Path(file.name).write_bytes(await asyncio.to_thread(archive.write, bare))
        try:
            return (
                await helm.run("template", file.name, "--include-crds", values=values, timeout=RENDER_SECONDS)
            ).encode()
        except helm.HelmError as error:
            raise InvalidError(str(error)) from None
