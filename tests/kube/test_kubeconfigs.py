import json
import sys

import pytest

from hostplane.errors import HostplaneError, InputError
from hostplane.kube import config, kinds
from hostplane.kube.client import Client
from tests.support.waiting import eventually

PLUGIN = """import json, os, pathlib, sys
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
assert asked["spec"]["cluster"]["server"] and os.environ["GIVEN"] == "yes"
with open(sys.argv[1] + ".runs", "a") as runs:
    runs.write("x")
print(json.dumps(asked | {"status": json.loads(pathlib.Path(sys.argv[1]).read_text())}))
"""


def with_plugin(api, folder, **changes):
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", PLUGIN, str(folder / "status")],
        "env": [{"name": "GIVEN", "value": "yes"}],
        "provideClusterInfo": True,
        "interactiveMode": "Never",
    }
    (folder / "config").write_text(
        config.kubeconfig_text("x", api.config.cluster_section(), {"exec": plugin | changes})
    )
    return Client(config.load(folder / "config"))


async def test_a_plugin_runs_again_only_when_its_token_expires_or_is_refused(api, token, tmp_path):
    status, runs = tmp_path / "status", tmp_path / "status.runs"
    status.write_text(json.dumps({"token": "not-a-token"}))
    async with with_plugin(api, tmp_path) as client:
        with pytest.raises(HostplaneError, match="Unauthorized"):
            await client.list_all(kinds.NAMESPACE)
        good = await token()
        status.write_text(json.dumps({"token": good, "expirationTimestamp": "2001-01-01T00:00:00Z"}))
        await eventually(lambda: client.list_all(kinds.NAMESPACE))
        status.write_text(json.dumps({"token": good, "expirationTimestamp": "2101-01-01T00:00:00Z"}))
        before = len(runs.read_text())
        for _ in range(3):
            await client.list_all(kinds.NAMESPACE)
        assert len(runs.read_text()) == before + 1


async def test_a_plugin_may_give_a_certificate(api, tmp_path):
    status = {"clientCertificateData": api.config.certificate, "clientKeyData": api.config.key}
    (tmp_path / "status").write_text(json.dumps(status))
    async with with_plugin(api, tmp_path) as client:
        assert await client.get(kinds.NAMESPACE, "kube-system")


async def test_a_missing_plugin_is_named_with_its_hint(api, tmp_path):
    async with with_plugin(api, tmp_path, command="absent-login", installHint="Install it.") as client:
        with pytest.raises(HostplaneError, match=r"absent-login.*Install it"):
            await client.list_all(kinds.NAMESPACE)


def test_paths_are_relative_to_the_file_and_refused_in_a_secret(tmp_path):
    (tmp_path / "ca.crt").write_bytes(b"\xef\xbb\xbfthe authority")
    text = config.kubeconfig_text("x", {"server": "https://127.0.0.1:1/", "certificate-authority": "ca.crt"}, {})
    (tmp_path / "config").write_text(text)
    assert config.load(tmp_path / "config") == config.Config("https://127.0.0.1:1", "the authority")
    with pytest.raises(InputError, match="self-contained"):
        config.parse_inline(text.encode(), "a Secret")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no current context"),
        ("current-context: x", "no context named 'x'"),
        ("current-context: x\ncontexts: 7", "not a valid kubeconfig"),
        (config.kubeconfig_text("x", {}, {}), "'server' is missing"),
        (config.kubeconfig_text("x", {"server": "127.0.0.1:1"}, {}), "must start with https://"),
        (
            config.kubeconfig_text("x", {"server": "https://127.0.0.1:1"}, {"auth-provider": {"name": "gcp"}}),
            "auth-provider",
        ),
    ],
)
def test_a_bad_kubeconfig_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        config.parse(text.encode(), "config")


def test_keys_stay_out_of_a_configs_text(api):
    assert "BEGIN" not in repr(api.config)
