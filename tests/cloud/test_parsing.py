"""Flags and annotations, and the pure decisions on ranges and tags."""

import contextlib
import dataclasses
import ipaddress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostplane.azure.config import CloudConfig
from hostplane.cloud import flags, options, resources
from hostplane.cloud.main import main
from hostplane.cloud.nodes.ranges import Space
from hostplane.cloud.services import journal
from hostplane.cloud.services.probes import Probe
from hostplane.cloud.services.request import Request
from hostplane.errors import InputError
from tests.cloud.stage import INTERNAL, MANUAL, service

BASE = ["--cloud-config=cloud.conf", "--cluster-cidr=10.244.0.0/16"]
FLAGS = ["--" + field.name.replace("_", "-") for field in dataclasses.fields(options.Options)]
VALUES = st.text(max_size=12) | st.sampled_from(
    [
        "true",
        "0",
        "-1",
        "30",
        "9" * 5000,
        "1m30s",
        "10.0.0.0/8,::/0",
        "10.0.0.1",
        "fe80::1%1",
        "a=b,,=",
        "../x",
        "*,-route",
        "http",
    ]
)
ANNOTATIONS = [
    *(f"azure-load-balancer-{name}" for name in ("internal", "internal-subnet", "ipv4", "ipv6", "resource-group")),
    *(f"azure-load-balancer-health-probe-{name}" for name in ("protocol", "request-path", "interval", "num-of-probe")),
    *(f"azure-pip-{name}" for name in ("name", "name-ipv6", "prefix-id", "prefix-id-ipv6", "tags", "ip-tags")),
    *(f"port_80_health-probe_{name}" for name in ("protocol", "port", "interval", "num-of-probe", "request-path")),
    *("azure-load-balancer-tcp-idle-timeout", "azure-additional-public-ips", "port_80_no_lb_rule"),
    *("azure-allowed-ip-ranges", "load-balancer-source-ranges", "azure-allowed-service-tags"),
]
quick = settings(max_examples=300)


def request(notes, *ports, **spec):
    held = service("web", *(ports or [{"port": 80, "nodePort": 30080}]), notes=notes, **spec)
    held["metadata"]["uid"] = "5be2552d-53ec-468d-886f-738e33bfe5a7"
    return Request.of(held, CloudConfig(resource_group="rg"))


def test_flags_are_spelled_as_in_go():
    words = ["--leader-elect=false", "--allocate-node-cidrs", "--node_monitor_period", "1m30s", "-v=2", "--profiling=F"]
    parsed = options.parse([*BASE, *words, "--controllers=-route", "--controllers", "*"])
    assert (parsed.leader_elect, parsed.allocate_node_cidrs, parsed.node_monitor_period, parsed.v) == (
        False,
        True,
        90,
        2,
    )
    assert parsed.controllers == ("-route", "*")
    assert flags.without_effect(parsed) == ["--profiling"]
    assert [options.parse([*BASE, *each]).v for each in (["--v=4"], ["-v", "4"], ["-v4"])] == [4] * 3


def test_defaults_are_upstreams():
    parsed = options.parse(BASE)
    assert (parsed.secure_port, parsed.port, parsed.cluster_name, parsed.leader_elect) == (10258, 0, "kubernetes", True)
    assert (parsed.min_resync_period, parsed.node_status_update_frequency, parsed.node_monitor_period) == (
        43200,
        300,
        5,
    )


@pytest.mark.parametrize(
    ("entries", "running"),
    [
        ("*", set(options.ALIASES)),
        ("*,-cloud-node,-node-route-controller", {"cloud-node-lifecycle", "service", "node-ipam"}),
        ("service-lb-controller,-service,route", {"service", "route"}),
        ("-service", set()),
    ],
)
def test_the_first_entry_that_names_a_controller_decides(entries, running):
    parsed = options.parse([*BASE, "--allocate-node-cidrs", f"--controllers={entries}"])
    assert set(filter(parsed.runs, options.ALIASES)) == running


def test_all_errors_are_reported_together(capsys):
    wrong = {
        "--controllers": "nodes",
        "--cloud-provider": "",
        "--concurrent-service-syncs": "2",
        "--service-cluster-ip-range": "10.0.0.0/16,10.1.0.0/16",
        "--leader-elect-resource-lock": "endpoints",
        "--secure-port": "70000",
        "--node-monitor-period": "5",
        "--cluster-cidr": "10.244.0.0",
        "--concurrent-node-syncs": "1",
    }
    assert main([f"{name}={value}" for name, value in wrong.items()]) == 1
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == len(wrong) + 1
    assert all(any(name in line for line in lines) for name in (*wrong, "--cloud-config"))


def test_help_and_the_manual_list_the_flags_without_effect(capsys):
    assert main(["--help"]) == 0
    text = capsys.readouterr().out
    assert all(name in text for name in FLAGS)
    assert all(f"`{name}`" in MANUAL.read_text() for name in text.partition("no effect:")[2].split())


@quick
@given(
    st.lists(st.builds("{}={}".format, st.sampled_from(FLAGS), VALUES) | st.sampled_from(FLAGS) | VALUES, max_size=4)
)
def test_any_command_line_is_read_or_refused(words):
    with contextlib.suppress(InputError):
        assert (
            0
            <= options.parse(
                [*BASE, *(word for word in words if not word.startswith(("--help", "--version", "-h")))]
            ).port
            < 65536
        )


@quick
@given(st.dictionaries(st.sampled_from(ANNOTATIONS), VALUES, max_size=3))
def test_any_annotations_are_read_or_refused_by_name(notes):
    try:
        sources = request(notes, ipFamilies=["IPv4", "IPv6"]).sources
    except InputError as error:
        message = str(error)
    else:
        restricted = notes.keys() & {"azure-allowed-ip-ranges", "load-balancer-source-ranges"}
        assert not (restricted and "Internet" in sources.tags)
        return
    assert "service.beta.kubernetes.io/" in message


@quick
@given(st.text() | st.sampled_from(['{"groups": [".."]}', '{"version": 2, "groups": ["a"]}', "[" * 10**5]))
def test_a_journal_that_cannot_be_read_is_empty(text):
    assert journal.Journal.read({"metadata": {"annotations": {journal.ANNOTATION: text}}}) == journal.Journal()


@pytest.mark.parametrize(
    ("notes", "port", "probe"),
    [
        ({"azure-load-balancer-health-probe-protocol": "https"}, {"appProtocol": "http"}, ("Http", 30080, "/")),
        ({"port_80_health-probe_protocol": "tcp"}, {"appProtocol": "http"}, ("Tcp", 30080, None)),
        ({"port_80_health-probe_port": "admin"}, {}, ("Tcp", 30090, None)),
        ({"port_80_health-probe_port": "90"}, {}, ("Tcp", 30090, None)),
        ({"port_80_health-probe_port": "10254", "port_80_health-probe_interval": "9"}, {}, ("Tcp", 10254, None, 9)),
        ({"port_80_no_probe_rule": "true"}, {}, None),
    ],
)
def test_probes(notes, port, probe):
    ports = [{"port": 80, "nodePort": 30080} | port, {"name": "admin", "port": 90, "nodePort": 30090}]
    assert request(notes, *ports).ports[0].probe == (probe and Probe("port", *probe))


@pytest.mark.parametrize(
    ("notes", "spec", "reason"),
    [
        ({"azure-allowed-ip-ranges": "10.0.0.0/8"}, {"loadBalancerSourceRanges": ["10.0.0.0/8"]}, "together"),
        ({"azure-load-balancer-health-probe-interval": "60"}, {}, "below 120"),
        ({"azure-load-balancer-configurations": "lb1"}, {}, "multiple load balancers"),
        ({}, {"loadBalancerIP": "::1"}, "IP family"),
    ],
)
def test_refusals(notes, spec, reason):
    with pytest.raises(InputError, match=reason):
        request(notes, **spec)


def test_sctp_needs_an_internal_load_balancer():
    assert request(INTERNAL, {"port": 80, "protocol": "SCTP"}).ports[0].probe is None
    with pytest.raises(InputError, match="SCTP"):
        request({}, {"port": 80, "protocol": "SCTP"})


def test_system_tags_spare_what_they_begin():
    held = {"tags": {"Env": "old", "aks-owned": "1", "stray": "2"}}
    assert resources.tagged(held, CloudConfig(tags="env=new"))["tags"] == held["tags"] | {"Env": "new"}
    config = CloudConfig(tags="env=new", tags_map={"a": "b=c"}, system_tags="aks")
    assert resources.tagged(held, config)["tags"] == {"Env": "new", "aks-owned": "1", "a": "b=c"}


@quick
@given(
    st.lists(st.tuples(st.integers(0, 1023), st.integers(22, 30)), max_size=6),
    st.lists(st.integers(24, 28), max_size=12),
)
def test_a_range_is_found_exactly_when_one_is_free(held, masks):
    whole = ipaddress.ip_network("0.0.1.0/24")
    taken = [ipaddress.ip_network(each, strict=False) for each in held]
    space, latest = Space(whole, taken), None
    for mask in masks:
        free = [each for each in whole.subnets(new_prefix=mask) if not any(map(each.overlaps, taken))]
        latest = space.take(mask, latest)
        assert latest in (free or [None])
        taken += filter(None, [latest])
