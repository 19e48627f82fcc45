"""When the tunnel is planned, and what its two ends are told."""

from dataclasses import replace

import pytest
from cryptography import x509

from hostplane.api.cluster import spec_of
from hostplane.components import addons, konnectivity, plan
from hostplane.components.component import CLUSTER_CA
from hostplane.components.record import Record
from hostplane.components.site import Address, Site
from hostplane.pki import certificates

IDS = ("subscriptionID", "resourceGroup", "location", "vnetID", "subnetID", "securityGroupID")
AZURE = {"azure": dict.fromkeys(IDS, "x") | {"credentials": {"name": "azure"}}}
SPEC = spec_of({"spec": {"tunnel": {"enabled": True}}})
SITE = Site(
    ports=plan.ports_of(SPEC),
    bind="0.0.0.0",
    host_template="{name}",
    files_template="/files/{name}",
    data_template="/data",
    etcd_version="3.5.16",
    member="etcd-0",
    replicated=True,
    nodes=Address("api.example.com", 6443),
    egress="GRPC",
    egress_socket="/run/egress.sock",
    tunnel=Address("tunnel.example.com", 8132),
)


@pytest.fixture
def record():
    return Record(infra_id="test", spec=SPEC, version="1.34.3")


def by_name(planned):
    templates = {each["metadata"]["name"]: each["spec"]["template"] for each in planned.objects if is_controller(each)}
    return templates | {each.name: each for each in planned.workloads}


def is_controller(obj):
    return obj["kind"] in ("DaemonSet", "Deployment")


@pytest.mark.parametrize(
    ("spec", "wanted"),
    [
        ({}, False),
        ({"tunnel": {"enabled": True}}, True),
        ({"platform": AZURE}, True),
        ({"platform": AZURE, "tunnel": {"enabled": False}}, False),
    ],
)
def test_it_is_on_by_default_only_on_azure(spec, wanted):
    assert konnectivity.COMPONENT.wanted(spec_of({"spec": spec})) is wanted


def test_a_site_without_a_socket_gets_neither_end(record):
    assert not by_name(plan.make(record, replace(SITE, egress=""))).keys() & {konnectivity.SERVER, konnectivity.AGENT}


def test_agents_dial_a_name_in_the_certificate_until_they_hold_every_server(record):
    made = by_name(plan.make(record, SITE))
    server, arguments = made[konnectivity.SERVER], made[konnectivity.AGENT]["spec"]["containers"][0]["args"]
    assert server.flags["server-count"] == made[server.beside].replicas == 3
    assert {"--proxy-server-host=tunnel.example.com", "--proxy-server-port=8132"} <= set(arguments)
    certificate = x509.load_pem_x509_certificate(server.files["serving.pem"].encode())
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert names.get_values_for_type(x509.DNSName) == ["tunnel.example.com"]


def test_every_add_on_is_replaced_with_a_ca_as_soon_as_it_is_trusted(record):
    plan.make(record, SITE)
    coming = certificates.new_authority("next")
    record.keys.authorities[CLUSTER_CA].append(coming)
    made = by_name(plan.make(record, SITE))
    for name in (konnectivity.AGENT, "kube-proxy", "coredns"):
        assert coming.certificate in made[name]["metadata"]["annotations"][addons.CA_ANNOTATION]
