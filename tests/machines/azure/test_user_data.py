import base64
import json
import shlex
import subprocess

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from hostplane.errors import InputError
from hostplane.machines.azure import boot, user_data
from tests.machines.azure.support import SSH_KEY, join, machine

TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1) | st.sampled_from(
    ["$(reboot)", "'; reboot #", "\nruncmd: [reboot]", "{{ v1.region }}", "%n ${HOME}"]
)


def files(**more):
    return boot.files(join(**more), "azure:///vm", "registry.k8s.io", ["10.244.0.0/16", "fd00:10::/56"])


@settings(max_examples=40)
@given(label=TEXT, comment=TEXT)
def test_users_text_stays_text(label, comment):
    config = machine(value={"sshPublicKeys": [key := f"{SSH_KEY} {comment}"], "caPublicKey": key}).config
    wanted = files(labels={"team": label})
    document = yaml.safe_load(user_data.render(config, wanted))
    written = {each["path"]: each["content"] for each in document["write_files"]}
    assert wanted.items() <= written.items()
    assert document["ssh_authorized_keys"] == [key]
    assert [command[0] for command in document["runcmd"]] == ["systemctl", "systemctl"]
    assert shlex.split(written[boot.KUBELET_SCRIPT])[-2:] == [
        f"--node-labels=team={label}",
        "--cloud-provider=external",
    ]


def test_the_token_is_for_root_alone():
    document = yaml.safe_load(user_data.render(machine().config, files()))
    assert [each["permissions"] for each in document["write_files"] if join().token in each["content"]] == ["0600"]


def test_the_scripts_parse():
    for path in (boot.INSTALL_SCRIPT, boot.KUBELET_SCRIPT):
        subprocess.run(["sh", "-n"], input=files()[path], text=True, check=True)


def test_flatcar_gets_the_same_files_through_ignition():
    value = {"operatingSystem": "flatcar", "operatingSystemSpec": {"disableAutoUpdate": True, "rhsmOfflineToken": ""}}
    document = json.loads(user_data.render(machine(value=value).config, files()))
    sources = {each["path"]: each["contents"]["source"].partition(",")[2] for each in document["storage"]["files"]}
    assert {path: base64.b64decode(source).decode() for path, source in sources.items()} == files()
    assert {"name": "update-engine.service", "mask": True} in document["systemd"]["units"]


def test_more_than_azure_takes_is_refused():
    with pytest.raises(InputError, match="65535 bytes"):
        user_data.render(machine(value={"sshPublicKeys": [SSH_KEY] * 1000}).config, files())
