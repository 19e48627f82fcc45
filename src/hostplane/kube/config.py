"""Where a cluster is and who we are to it: kubeconfigs and the in-cluster service account."""

import os
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from pathlib import Path

from hostplane import documents
from hostplane.errors import InputError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import dig

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_OUTSIDE_KEYS = {"certificate-authority", "client-certificate", "client-key", "tokenFile", "exec"}
_UNSUPPORTED_USER_KEYS = ("auth-provider", "username", "as", "as-groups")


@dataclass(frozen=True)
class Config:
    server: str
    ca: str = field(default="", repr=False)
    certificate: str = field(default="", repr=False)
    key: str = field(default="", repr=False)
    token: str = field(default="", repr=False)
    token_file: Path | None = None
    plugin: Object | None = field(default=None, repr=False)  # a kubeconfig's `exec` section
    server_name: str = ""
    insecure: bool = False
    proxy: str = field(default="", repr=False)
    namespace: str = "default"

    def cluster_section(self) -> Object:
        optional = {
            "certificate-authority-data": _encode(self.ca),
            "tls-server-name": self.server_name,
            "insecure-skip-tls-verify": self.insecure,
            "proxy-url": self.proxy,
        }
        return {"server": self.server} | _filled(optional)

    def kubeconfig(self, name: str) -> str:
        """A kubeconfig with one context called `name`, with certificates inline."""
        user = {
            "client-certificate-data": _encode(self.certificate),
            "client-key-data": _encode(self.key),
            "token": self.token,
            "tokenFile": str(self.token_file or ""),
            "exec": self.plugin,
        }
        return kubeconfig_text(name, self.cluster_section(), _filled(user), self.namespace)


def kubeconfig_text(name: str, cluster: Object, user: Object, namespace: str = "default") -> str:
    return documents.dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
            "current-context": name,
        }
    )


def load(path: Path, context: str | None = None) -> Config:
    return parse(documents.read(path), str(path), context, folder=path.absolute().parent)


def parse_inline(data: bytes, source: str) -> Config:
    """A kubeconfig that others could have written, so that it may name no file to read and no command to run."""
    return parse(data, source, folder=None)


def parse(data: bytes, source: str, context: str | None = None, *, folder: Path | None = Path()) -> Config:
    """Relative paths start at `folder`."""
    document = documents.load_one(data, source)
    context = context or document.get("current-context")
    if not context:
        raise InputError(f"{source} has no current context: name one with --context")

    def entry(section: str, name: str) -> Object:
        for each in document.get(f"{section}s") or []:
            if each["name"] == name:
                return dict(each[section] or {})
        raise InputError(f"{source} has no {section} named {name!r}")

    try:
        chosen = entry("context", context)
        user = entry("user", chosen["user"]) if chosen.get("user") else {}
        cluster = entry("cluster", chosen["cluster"])
        if folder is None and (outside := _OUTSIDE_KEYS & {*cluster, *user}):
            raise InputError(f"{source} must be self-contained, but has the key {min(outside)}")
        return _config(cluster, user, chosen.get("namespace") or "default", folder or Path())
    except KeyError as error:
        raise InputError(f"{source} is not a complete kubeconfig: {error} is missing") from None
    except (TypeError, ValueError, AttributeError):
        raise InputError(f"{source} is not a valid kubeconfig: a section or its base64 data is malformed") from None


def in_cluster() -> Config:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    if not host:
        raise InputError("not running in a pod: name a cluster with --kubeconfig")
    return Config(
        url(host, int(port)),
        ca=documents.read(_SERVICE_ACCOUNT / "ca.crt").decode(),
        token_file=_SERVICE_ACCOUNT / "token",
        namespace=documents.read(_SERVICE_ACCOUNT / "namespace").decode(),
    )


def url(host: str, port: int, scheme: str = "https") -> str:
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def _config(cluster: Object, user: Object, namespace: str, folder: Path) -> Config:
    def pem(section: Object, key: str) -> str:
        if section.get(f"{key}-data"):
            return b64decode(section[f"{key}-data"]).decode("utf-8-sig")
        return documents.read(folder / section[key]).decode("utf-8-sig") if section.get(key) else ""

    if unsupported := [key for key in _UNSUPPORTED_USER_KEYS if user.get(key)]:
        raise InputError(f"kubeconfig key {unsupported[0]!r} is not supported: use a certificate, token or exec plugin")
    if not cluster["server"].startswith(("https://", "http://")):
        raise InputError(f"a kubeconfig's server must start with https://, unlike {cluster['server']!r}")
    plugin = user.get("exec")
    if "/" in dig(plugin, "command", default=""):
        plugin = {**user["exec"], "command": str(folder / user["exec"]["command"])}
    return Config(
        cluster["server"].rstrip("/"),
        ca=pem(cluster, "certificate-authority"),
        certificate=pem(user, "client-certificate"),
        key=pem(user, "client-key"),
        token=user.get("token") or "",
        token_file=folder / user["tokenFile"] if user.get("tokenFile") else None,
        plugin=plugin,
        server_name=cluster.get("tls-server-name") or "",
        insecure=cluster.get("insecure-skip-tls-verify") is True,
        proxy=cluster.get("proxy-url") or "",
        namespace=namespace,
    )


def _encode(text: str) -> str:
    return b64encode(text.encode()).decode()


def _filled(values: Object) -> Object:
    return {key: value for key, value in values.items() if value}
