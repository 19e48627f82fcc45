"""The decisions, which need no cluster."""

import itertools
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostplane.api import model
from hostplane.api.backup import Place
from hostplane.api.cluster import Spec, spec_of
from hostplane.cli import successor
from hostplane.errors import InputError
from hostplane.operator import etcd_care
from hostplane.operator.data import age, gateway, inheriting, loading, places, storage
from hostplane.operator.data.archive import Entry
from hostplane.runtimes.pods import isolation
from hostplane.runtimes.pods.settings import Settings
from hostplane.runtimes.runtime import Leeway
from tests.backups.support import header

MIB = 2**20
BUCKET = {"bucket": "backups", "credentials": {"name": "s3"}}
AS_PODS = Leeway(Path("/backups"), any_folder=False, may_call=lambda _: False)


def name(moment, cluster="abc", occasion="scheduled"):
    return storage.file_name(moment, cluster, occasion, encrypted=moment % 2 == 0)


@given(st.sets(st.integers(0, 2**31), min_size=1, max_size=12), st.integers(1, 5), st.data())
def test_retention_keeps_the_newest_and_touches_nothing_of_others(moments, keep, data):
    newest = data.draw(st.sampled_from(sorted(moments)))  # a clock may have been set back
    others = {name(5, "abd"), name(5, occasion="upgrade"), name(5) + ".mine", "notes.txt"}
    unfinished = f".{name(7)}.x1y2"
    names = {*map(name, moments), *others, unfinished}
    kept = {newest, *sorted(moments - {newest}, reverse=True)[: keep - 1]}
    assert names - set(storage.expired(names, name(newest), keep)) == {*map(name, kept), *others}


@given(st.lists(st.sampled_from([0, 10, 300_000, 1_400_000]), max_size=12), st.integers(0, 300))
def test_batches_hold_everything_within_etcds_limits(sizes, small):
    entries = [Entry(b"key", bytes(size)) for size in [*sizes, *[1] * small]]
    batches = list(loading.batches(entries))
    assert list(itertools.chain(*batches)) == entries
    for batch in batches:
        assert 0 < len(batch) <= 128
        assert len(batch) == 1 or sum(len(each.value) for each in batch) <= MIB


def member(number, size, in_use):
    return gateway.Status(gateway.Reply(member_id=number), size * MIB, in_use * MIB, leader=1)


def test_members_are_defragmented_when_it_pays_and_the_leader_last():
    members = [member(1, 500, 100), member(2, 500, 400), member(3, 1900, 1300), member(4, 60, 1)]
    assert etcd_care.to_defragment(members, 2048 * MIB, everyone=False) == [2, 0]
    assert etcd_care.to_defragment(members, 2048 * MIB, everyone=True) == [1, 2, 3, 0]


def test_status_warns_before_the_quota_is_reached():
    reasons = [etcd_care.health_of([member(1, 99, in_use)], set(), 100 * MIB).reason for in_use in (79, 81)]
    assert reasons == ["BelowQuota", "NearlyFull"]


@pytest.mark.parametrize(
    ("backup", "problem"),
    [
        ({"s3": BUCKET}, "object storage gets it only encrypted"),
        ({"s3": BUCKET, "folder": "/srv"}, "choose one"),
        ({"every": "1s"}, "at least 10s"),
        ({"recipients": ["age1" + "q" * 58]}, "mistyped"),
        ({"folder": "relative"}, "spec.backup.folder"),
        ({"s3": BUCKET | {"prefix": "a/../b"}}, "spec.backup.s3.prefix"),
        ({"s3": BUCKET | {"endpoint": "https://user:word@s3.example"}}, "spec.backup.s3.endpoint"),
    ],
)
def test_bad_settings_are_named(backup, problem):
    with pytest.raises(InputError, match=problem):
        spec_of({"spec": {"backup": backup}}).backup.check()


@pytest.mark.parametrize("path", ["../other/a/b", "team/../other/b", "/etc/passwd", "other/a/b", "team-2/a/b"])
def test_as_pods_only_the_namespaces_own_backups_can_be_named(path):
    def check(path):
        stored = spec_of({"spec": {"restore": {"backup": {"path": path}}}}).restore.backup
        places.check_readable(stored, stored.path, "team", AS_PODS)

    check("team/a/b")
    with pytest.raises(InputError, match=r"spec\.restore\.backup\.path"):
        check(path)


async def test_as_pods_a_spec_names_no_folder(tmp_path):
    with pytest.raises(InputError, match="may not name a folder"):
        async with places.storage_at(Place(folder=str(tmp_path)), {}, AS_PODS):
            pass


def test_as_pods_only_public_or_allowed_addresses_are_open():
    settings = Settings(reachable_cidrs=("10.1.0.0/16",), blocked_cidrs=("20.0.0.0/8",))
    closed = "127.0.0.1 0.0.0.0 10.2.0.1 100.64.0.1 169.254.1.1 20.1.1.1 ::1 fd00::1 ::ffff:10.2.0.1 64:ff9b::a02:1"
    opened = ["10.1.0.1", "52.1.1.1", "2600::1"]
    assert [each for each in [*closed.split(), *opened] if isolation.is_open(settings, each)] == opened


def test_data_opens_in_its_own_minor_or_the_next_with_the_same_ranges():
    for version in (None, "1.32.1", "1.33"):
        inheriting.check(header(version="1.32.3"), Spec(version=version))
    for theirs, spec, problem in [
        ("1.32.3", {"version": "1.34"}, "not in 1.34"),
        ("1.34.3", {"version": "1.33"}, "not in 1.33"),
        ("1.99.0", {}, "this hostplane has"),
        ("1.34.3", {"networking": {"serviceCIDRs": ["10.9.0.0/16"]}}, "spec.networking must be"),
    ]:
        with pytest.raises(InputError, match=problem):
            inheriting.check(header(version=theirs), spec_of({"spec": spec}))


def test_a_copy_leaves_behind_what_is_the_sources_own():
    internal = {"service.beta.kubernetes.io/azure-load-balancer-internal": "true"}
    kept = {"featureGates": {"Some": True}}
    source = kept | {
        "ttl": "1h",
        "asleep": True,
        "rotation": {"authorities": "now"},
        "platform": {"external": {"provider": "aws", "image": "ccm"}},
        "backup": {"s3": BUCKET, "recipients": [age.recipient_of(age.new_identity())]},
        "expose": {"type": "LoadBalancer", "hostname": "prod.example", "annotations": internal | {"ip": "10.0.0.4"}},
    }
    copy = model.write(successor.detached(successor.of(spec_of({"spec": source}), "1.34.3")))
    expose = {"type": "LoadBalancer", "annotations": internal}
    assert {key: value for key, value in copy.items() if value} == kept | {"version": "1.34.3", "expose": expose}
