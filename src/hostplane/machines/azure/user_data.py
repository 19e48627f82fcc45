"""A VM's custom data: cloud-init for Ubuntu, or Ignition for Flatcar."""

import base64
import json
from collections.abc import Mapping

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from hostplane import documents
from hostplane.api.machines import ProviderConfig
from hostplane.api.model import Model, read
from hostplane.errors import InputError
from hostplane.machines.azure import boot
from hostplane.machines.azure.spec import Spec

DEFAULT_SYSTEM = "ubuntu"
ADMINS = {"ubuntu": "ubuntu", "flatcar": "core"}

_MAX_BYTES = 65535  # Azure's limit
_SSH_AUTHORITY = "/etc/ssh/trusted-user-ca-keys.pem"


class _SystemSpec(Model, frozen=True, forbid_unknown_fields=False):
    """Manifests often carry other systems' fields too."""

    dist_upgrade_on_boot: bool = False
    disable_auto_update: bool = False


def check(config: ProviderConfig, spec: Spec) -> None:
    system = config.operating_system
    if system not in ADMINS:
        raise InputError(f"operatingSystem: {system[:80]!r} is not supported on Azure; choose ubuntu")
    if system == "flatcar" and not (spec.image_id or spec.image_reference):
        raise InputError("operatingSystem: flatcar has no default image; name one, or choose ubuntu")
    if config.overwrite_cloud_config:
        raise InputError("overwriteCloudConfig is not supported: kubelets read no cloud config")
    _system_spec(config)


def render(config: ProviderConfig, files: Mapping[str, str]) -> str:
    if config.ca_public_key:
        trust = {"/etc/ssh/sshd_config.d/trusted-user-ca.conf": f"TrustedUserCAKeys {_SSH_AUTHORITY}\n"}
        files = {**files, _SSH_AUTHORITY: config.ca_public_key, **trust}
    text = (_ignition if config.operating_system == "flatcar" else _cloud_init)(config, files)
    if len(text.encode()) > _MAX_BYTES:
        raise InputError(f"with these SSH keys, labels and taints, the user data is over Azure's {_MAX_BYTES} bytes")
    return text


def unusable_ssh_key() -> str:
    """Azure insists on a key or a password. Nobody ever holds this key's private half."""
    return Ed25519PrivateKey.generate().public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


def _system_spec(config: ProviderConfig) -> _SystemSpec:
    return read(config.operating_system_spec, _SystemSpec, "operatingSystemSpec")


def _cloud_init(config: ProviderConfig, files: Mapping[str, str]) -> str:
    system, files = _system_spec(config), {**files, "/etc/systemd/system/kubelet.service": boot.KUBELET_UNIT}
    if system.disable_auto_update:
        files["/etc/apt/apt.conf.d/99-no-unattended-upgrades"] = 'APT::Periodic::Unattended-Upgrade "0";\n'
    document = {
        "ssh_pwauth": False,
        **({"ssh_authorized_keys": list(config.ssh_public_keys)} if config.ssh_public_keys else {}),
        "package_upgrade": system.dist_upgrade_on_boot,
        "write_files": [
            {"path": path, "permissions": f"{_mode(path):04o}", "content": text} for path, text in files.items()
        ],
        "runcmd": [["systemctl", "daemon-reload"], ["systemctl", "enable", "--now", "--no-block", "kubelet"]],
    }
    return f"#cloud-config\n{documents.dump(document)}"


def _ignition(config: ProviderConfig, files: Mapping[str, str]) -> str:
    def stored(path: str, text: str) -> dict[str, object]:
        source = f"data:;base64,{base64.b64encode(text.encode()).decode()}"
        return {"path": path, "mode": _mode(path), "overwrite": True, "contents": {"source": source}}

    updaters = ("update-engine.service", "locksmithd.service") if _system_spec(config).disable_auto_update else ()
    units = [
        {"name": "kubelet.service", "enabled": True, "contents": boot.KUBELET_UNIT},
        *({"name": name, "mask": True} for name in updaters),
    ]
    document = {
        "ignition": {"version": "3.3.0"},
        "passwd": {"users": [{"name": ADMINS["flatcar"], "sshAuthorizedKeys": sorted(set(config.ssh_public_keys))}]},
        "storage": {"files": [stored(path, text) for path, text in files.items()]},
        "systemd": {"units": units},
    }
    return json.dumps(document)


def _mode(path: str) -> int:
    return 0o600 if path.startswith("/etc/kubernetes/") else 0o644
