"""Replacing an etcd member whose data is lost. `etcd_healing` decides; this looks and acts."""

from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

from hostplane.api import reasons
from hostplane.components import etcd
from hostplane.components.site import Site
from hostplane.kube.client import Client, KubeError
from hostplane.kube.kinds import Object
from hostplane.kube.tasks import settle
from hostplane.operator.context import Pass, Running, Step
from hostplane.operator.etcd_healing import Data, Member, Move, Seat, diagnose, next_move
from hostplane.runtimes.pods.members import Replica
from hostplane.runtimes.pods.runtime import PodRuntime
from hostplane.runtimes.runtime import Health

HEALING = "Healing"
_MEMBERS = "/v3/cluster/member"
_REQUEST_SECONDS = 3
_POLL_SECONDS = 1  # etcd's members cannot be watched


class EtcdMembers(Step):
    async def after(self, current: Pass, running: Running) -> None:
        runtime, record = self.context.runtime, current.cluster.record
        if not isinstance(runtime, PodRuntime) or not record.etcd_formed or current.scope == "nothing":
            return
        replicas = runtime.members(current.cluster, etcd.NAME)
        data = {name: await _data_of(replicas.get(name)) for name in etcd.members(running.site)}
        lost = [name for name, state in data.items() if state in (Data.EMPTY, Data.CORRUPT)]
        if len(lost) > len(data) // 2:
            message = f"the data of {' and '.join(lost)} is lost or unreadable, so etcd has no quorum: restore a backup"
            current.findings.block(reasons.COMPONENT_FAILING, message)
        elif running.site.replicated and (record.etcd_healing or set(data.values()) != {Data.PRESUMED_GOOD}):
            current.waits.append(_POLL_SECONDS if record.etcd_healing else 5 * _POLL_SECONDS)
            async with AsyncExitStack() as stack:
                clients = {}
                for name in data:
                    config = runtime.reach(current.cluster, running.site, running.plan.etcd, name)
                    clients[name] = await stack.enter_async_context(Client(config, timeout=_REQUEST_SECONDS))
                await _Round(current, running.site, clients, replicas).play(data)


@dataclass
class _Round:
    """One look at the members, and one move."""

    current: Pass
    site: Site
    clients: dict[str, Client]
    replicas: dict[str, Replica]

    async def play(self, data: dict[str, Data]) -> None:
        record = self.current.cluster.record
        # A member that has ended is not asked, as a call to it may only time out.
        asked = [name for name in data if name in self.replicas and data[name] in (Data.PRESUMED_GOOD, Data.DISOWNED)]
        answers = await settle(_is_healthy(self.clients[name]) for name in asked)
        healthy = [name for name, answer in zip(asked, answers, strict=True) if answer]
        if (listed := await self._list(healthy)) is None:
            return
        members = {
            name: Member(state, _seat(listed.get(name)), name in healthy, self._revision(name))
            for name, state in data.items()
        }
        patient, move = next_move(members)
        invited = patient if patient and members[patient].seat is Seat.INVITED else ""
        doing = move.value
        if (patient, invited) != (record.etcd_healing, record.etcd_invited):
            # The next pass acts, once this is stored and a member without data starts, or fails to, as it says.
            record.etcd_healing, record.etcd_invited = patient, invited
            self.current.waits.append(0)
        elif move not in (Move.DONE, Move.WAIT_FOR_QUORUM):
            voter = self.clients[next(name for name in healthy if name != patient)]
            doing += await self._make(move, patient, listed.get(patient, {}), voter)
        if patient:
            self._report(f"replacing {patient}, whose data is lost: {doing}")

    async def _list(self, healthy: list[str]) -> dict[str, Object] | None:
        names = {etcd.peer_url(self.site, name): name for name in self.clients}
        for name in healthy:
            with suppress(KubeError):  # a learner does not tell
                answer = await self.clients[name].request("POST", f"{_MEMBERS}/list", {"linearizable": True})
                return {names[url]: each for each in answer["members"] for url in each["peerURLs"] if url in names}
        return None

    async def _make(self, move: Move, patient: str, entry: Object, voter: Client) -> str:
        """Any objection of etcd's: it promotes no learner that lags, and changes nothing while a peer is new."""
        requests = {
            Move.REMOVE: ("remove", {"ID": entry.get("ID")}),
            Move.INVITE: ("add", {"peerURLs": [etcd.peer_url(self.site, patient)], "isLearner": True}),
            Move.PROMOTE: ("promote", {"ID": entry.get("ID")}),
        }
        if move is Move.DISCARD:
            await self.replicas[patient].discard_data()
        elif move is Move.START:
            await self.replicas[patient].restart()
        elif move in requests:
            verb, body = requests[move]
            try:
                await voter.request("POST", f"{_MEMBERS}/{verb}", body)
            except KubeError as error:
                return f" ({error})"
        return ""

    def _revision(self, name: str) -> str:
        return self.replicas[name].revision if name in self.replicas else ""

    def _report(self, message: str) -> None:
        """In place of the member's own exit, which would tell a waiting command to give up."""
        findings = self.current.findings
        components = dict(findings.components or {})
        if components[etcd.NAME].reason in ("Ready", "Starting", reasons.COMPONENT_FAILING):
            findings.components = components | {etcd.NAME: Health(False, HEALING, message, serving=True)}


async def _data_of(replica: Replica | None) -> Data:
    if replica is None:
        return Data.PRESUMED_GOOD
    return Data.DISOWNED if replica.claim_deleted else diagnose(await replica.exit_log())


async def _is_healthy(member: Client) -> bool:
    try:
        return bool((await member.request("GET", "/health", query={"exclude": "NOSPACE"}))["health"] == "true")
    except KubeError:
        return False


def _seat(entry: Object | None) -> Seat:
    if entry is None:
        return Seat.NONE
    if not entry.get("isLearner"):
        return Seat.VOTER
    return Seat.LEARNER if entry.get("name") else Seat.INVITED
