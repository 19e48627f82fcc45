"""The Azure provider, opened as the machine controller opens it."""

import uuid
from contextlib import asynccontextmanager

from hostplane.api.machines import MACHINE_DEPLOYMENT, MachineSpec
from hostplane.api.model import read
from hostplane.components import azure_cloud
from hostplane.components.machine_settings import Settings
from hostplane.machines.kubelet import Join
from hostplane.machines.provider import Context, Machine, open_provider
from hostplane.pki import certificates
from tests.platforms.support import CREDENTIALS, INFRA_ID, azure, cluster

SERVER = "https://api.example.com:6443"
CA = certificates.new_authority("test").certificate
SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGb7n0pM0cUj0wq2bS6V0m3mK1yq8m0n7h8Yk3b2Zr1A someone"


def machine(name="worker", value=None, **provider_spec):
    config = {"cloudProvider": "azure", "operatingSystem": "ubuntu", "cloudProviderSpec": provider_spec} | (value or {})
    return Machine(str(uuid.uuid4()), "kube-system", name, read({"providerSpec": {"value": config}}, MachineSpec, ""))


def deployment(replicas, **provider_spec):
    marks, value = {"pool": "workers"}, {"cloudProvider": "azure", "cloudProviderSpec": provider_spec}
    template = {"metadata": {"labels": marks}, "spec": {"providerSpec": {"value": value}}}
    spec = {"replicas": replicas, "selector": {"matchLabels": marks}, "template": template}
    return MACHINE_DEPLOYMENT.new("workers", "kube-system", spec=spec)


def join(name="worker", **more):
    fixed = {"server": SERVER, "ca": CA, "token": "abcdef.0123456789abcdef", "dns_address": "10.96.0.10"}
    return Join(node_name=name, kubelet_version="1.34.3", **fixed, **more)


def write_files(arm, folder, secret=CREDENTIALS, platform=None, **spec):
    rendered = cluster({"Secret/azure": secret}, platform={"azure": azure(arm, **platform or {})}, **spec)
    for name, text in azure_cloud.machine_files(rendered).items():
        (folder / name).write_text(text)
    return rendered


@asynccontextmanager
async def opened(arm, folder, client=None, *, server=SERVER, infra_id=INFRA_ID, **options):
    networking = write_files(arm, folder, **options).spec.networking
    settings = Settings(
        provider="azure",
        infra_id=infra_id,
        version="1.34.3",
        server=server,
        ca=CA,
        dns_address=networking.dns_address,
        pod_cidrs=networking.pod_cidrs,
        service_cidrs=networking.service_cidrs,
        registry="registry.k8s.io",
        data=str(folder),
        bind="127.0.0.1",
        port=0,
    )
    async with open_provider(Context(folder, client, folder, settings, lambda _: None)) as provider:
        yield provider
