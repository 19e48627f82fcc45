"""A real S3 server."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager

from hostplane.programs import catalog, fetching
from hostplane.runtimes.processes import ports
from tests.support.waiting import eventually

BUCKET = "backups"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "hostplane", "AWS_SECRET_ACCESS_KEY": "only-for-this-test"}
_PACKAGE = catalog.Package("seaweedfs", "4.18")


@asynccontextmanager
async def seaweedfs(folder):
    """Its endpoint, once BUCKET exists."""
    await fetching.fetch(_PACKAGE.name, _PACKAGE.version, _PACKAGE.folder, None)
    weed = _PACKAGE.folder / "bin" / "weed"
    keys = dict(zip(["accessKey", "secretKey"], CREDENTIALS.values(), strict=True))
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("master", "volume", "filer", "s3")
    port = {f"{part}.port{kind}": ports.claim(folder) for part in parts for kind in ("", ".grpc")}
    flags = port | {
        "ip": ports.LOOPBACK,
        "dir": folder,
        "master.peers": "none",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "s3": "true",
        "s3.config": "s3.json",
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "filer.localSocket": "filer.sock",
    }
    with (folder / "log").open("wb") as log:
        command = [weed, "server", *(f"-{name}={value}" for name, value in flags.items())]
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        _, connection = await eventually(lambda: asyncio.open_connection(ports.LOOPBACK, port["s3.port"]))
        connection.close()
        master = f"-master={ports.LOOPBACK}:{port['master.port']}.{port['master.port.grpc']}"
        filer = f"-filer={ports.LOOPBACK}:{port['filer.port']}.{port['filer.port.grpc']}"
        order = f"s3.bucket.create -name {BUCKET}\n".encode()
        await asyncio.to_thread(
            subprocess.run, [weed, "shell", master, filer], input=order, cwd=folder, check=True, timeout=120
        )
        yield f"http://{ports.LOOPBACK}:{port['s3.port']}"
    finally:
        server.kill()
        server.wait()
