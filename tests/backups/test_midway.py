"""Backups and take-overs in the middle of an upgrade or a rotation."""

import pytest

from hostplane.api import flags, validation
from hostplane.api.cluster import Spec, spec_of
from hostplane.cli import successor
from hostplane.components import plan
from hostplane.components.apiserver import ENCRYPTION_KEY
from hostplane.components.data_state import DataState
from hostplane.components.progress import KeyRotation, Upgrade
from hostplane.components.record import Record
from hostplane.components.site import Site
from hostplane.operator.data import inheriting, snapshot

SITE = Site(
    ports=plan.ports_of(Spec()),
    bind="127.0.0.1",
    host_template="{name}",
    files_template="/files/{name}",
    data_template="/data",
    etcd_version="3.5.16",
    member="etcd-0",
)


def started(**fields):
    plan.make(record := Record(**{"infra_id": "abc", "spec": Spec(), "version": "1.34.3"} | fields), SITE)
    return record


@pytest.mark.parametrize(("step", "version"), [("backup", "1.32.3"), ("api-server", "1.33.4")])
def test_during_an_upgrade_the_saved_spec_suits_the_saved_version(step, version):
    old, new = flags.known("1.32"), flags.known("1.33")
    gate = min(set(new["gates"]) - {*old["gates"], *old["locked_gates"]})
    flag = min(set(new["flags"]["kube-apiserver"]) - set(old["flags"]["kube-apiserver"]))
    components = {"kube-apiserver": {"extraArgs": {flag: "true", "v": 2}}}
    spec = spec_of({"spec": {"version": "1.33", "featureGates": {gate: True}, "components": components}})
    saved = snapshot._header("prod", started(spec=spec, version="1.32.3", upgrade=Upgrade("1.33.4", step)), SITE, 1)
    assert validation.check(successor.of(saved.spec, saved.version)) == version
    assert saved.spec.components.of("kube-apiserver").extra_args["v"] == 2
    assert (saved.spec == spec) == (step == "api-server")


def test_a_rotation_asked_of_a_take_over_that_waits_for_its_data_starts_afresh():
    heir = started(data=DataState("pending", takes_over=True), rotation=KeyRotation("early"))
    sealing = list(heir.keys.symmetric(ENCRYPTION_KEY))
    heir.keys.add_successors()
    inheriting.finish(heir, snapshot._header("prod", started(), SITE, 1), SITE, ())
    assert (heir.rotation, heir.keys.symmetric(ENCRYPTION_KEY)) == (None, sealing)
    assert {len(pairs) for pairs in heir.keys.authorities.values()} == {1}
