"""The slow queue's pass over one installation: install, upgrade, prune or uninstall."""

import math
import time

from hostplane.errors import HostplaneError
from hostplane.extensions import inputs, removal, sweeping
from hostplane.extensions.attempt import Attempt
from hostplane.extensions.charts import Charts
from hostplane.extensions.failures import InvalidError, MissingKindsError, Verdict
from hostplane.extensions.target import Target, result
from hostplane.extensions.upgrading import Upgrades
from hostplane.extensions.world import FINALIZER, Installation, Retry, World
from hostplane.kube import kinds
from hostplane.kube.client import ConflictError, UnreachableError
from hostplane.kube.objects import is_deleting

_VALID = Verdict(True, "RegistrationValid", "the chart renders")
_NOT_ALLOWED = "the operator may not put charts in the management cluster: see `hostplane install --allow-extensions`"
_ACCESS_REVIEW = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_KINDS_POLL, _RIGHTS_POLL, _STRAYS_POLL = 2, 15, 15
_SHORTEST_SECRET = 4


class Installer:
    def __init__(self, world: World) -> None:
        self.charts = Charts()
        self._world, self._upgrades = world, Upgrades()
        self._identity = ""

    async def reconcile(self, name: str) -> float | None:
        world = self._world
        if (installation := world.installation(name)) is None:
            return None
        progress, cluster = installation.progress, world.clusters.get(installation.cluster_id)
        deleting = is_deleting(installation.resource)
        if installation.cluster_id and (cluster is None or cluster.deleting):
            return await self._let_go(installation) if deleting else None  # its objects go with the cluster
        if (target := world.target(installation.cluster_id)) is None or (cluster and not cluster.version):
            return None
        try:
            async with progress.writing:
                progress.running = running = target.start(
                    (self._remove if deleting else self._keep)(installation, target)
                )
                return await result(running)
        except UnreachableError as error:
            progress.setback = Verdict(False, "DeletionPending" if deleting else "InstallationPending", str(error))
            raise
        finally:
            progress.running = None
            world.wake_care(installation.release.name, installation.cluster_id)

    async def _keep(self, installation: Installation, target: Target) -> float | None:
        world, progress = self._world, installation.progress
        generation = installation.resource["metadata"]["generation"]
        try:
            given = inputs.gather(world, installation, "" if target.hosted else await self._own_identity())
        except InvalidError as error:
            progress.valid, progress.setback = Verdict(False, error.reason, str(error)), None
            progress.generation, progress.retry = generation, Retry()
            return None
        if world.records.load(installation.name).inputs == given.digest:
            progress.valid, progress.setback, progress.retry = _VALID, None, Retry()
        elif wait := await self._hold_off(installation, target, given):
            progress.generation = generation
            return wait
        elif failure := await self._install(installation, target, given):
            progress.generation = generation
            await self._prune(installation, target)
            raise HostplaneError(failure)
        again = await self._prune(installation, target)
        progress.generation = generation
        return again

    async def _hold_off(self, installation: Installation, target: Target, given: inputs.Inputs) -> float:
        """Seconds for which running Helm would be of no use."""
        retry = installation.progress.retry
        if wait := retry.wait(given.attempt):
            if not retry.missing:
                return wait
            if (await target.served(retry.missing)).keys() != retry.missing:
                return _KINDS_POLL
        if not (target.hosted or await self._may_do_anything()):
            installation.progress.setback = Verdict(False, "InstallationFailed", _NOT_ALLOWED)
            return _RIGHTS_POLL
        return 0

    async def _install(self, installation: Installation, target: Target, given: inputs.Inputs) -> str:
        """The cause, if it failed."""
        progress, began = installation.progress, time.monotonic()

        def rendered() -> None:
            progress.valid = _VALID
            if progress.retry.attempt != given.attempt:  # on a retry, the last failure says more
                progress.setback = Verdict(False, "InstallationPending", "Helm is applying the chart and its hooks")
            self._world.wake_care(installation.release.name, installation.cluster_id)

        try:
            chart = await self.charts.get(given.deployment, given.source)
            await Attempt(installation, target, self._world.records, given, rendered).run(self._upgrades, chart)
        except UnreachableError:
            raise
        except HostplaneError as error:
            cause = _without(str(error), given.secrets)
            lasting = isinstance(error, MissingKindsError) or (isinstance(error, InvalidError) and not error.passing)
            progress.retry.failed(given.attempt, math.inf if lasting else time.monotonic() - began)
            if isinstance(error, InvalidError):
                progress.valid, progress.setback = Verdict(False, error.reason, cause), None
            elif isinstance(error, MissingKindsError):
                progress.retry.missing, progress.setback = error.missing, Verdict(False, "InstallationPending", cause)
            else:
                progress.setback = Verdict(False, "InstallationFailed", cause)
            return cause
        progress.setback, progress.retry = None, Retry()
        return ""

    async def _prune(self, installation: Installation, target: Target) -> float | None:
        """After a failed upgrade, that is what it added. A failed first install keeps what it has made so far."""
        records = self._world.records
        record = records.load(installation.name)
        if not (record.inputs and record.strays):
            return None
        await records.save(installation.name, record := await sweeping.prune(target, installation.release, record))
        return _STRAYS_POLL if record.strays else None

    async def _remove(self, installation: Installation, target: Target) -> float | None:
        progress = installation.progress
        if wait := progress.retry.wait("removal"):
            return wait
        try:
            awaited = await removal.advance(self._world, installation, target)
        except (UnreachableError, ConflictError):
            raise
        except HostplaneError as error:
            progress.retry.failed("removal", 0)
            progress.setback = Verdict(False, "DeletionFailed", str(error))
            raise
        if not awaited:
            return await self._let_go(installation)
        progress.setback = Verdict(False, "DeletionPending", awaited)
        return min(max(sweeping.seconds_since_deletion(installation.resource) / 10, 0.2), 30)

    async def _let_go(self, installation: Installation) -> float | None:
        await self._world.records.delete(installation.name)
        if latest := self._world.registry.installations.get(installation.name):
            await self._world.client.set_finalizer(latest, FINALIZER, present=False)
        return None

    async def _own_identity(self) -> str:
        if not self._identity:
            self._identity = (await self._world.client.get(kinds.NAMESPACE, "kube-system"))["metadata"]["uid"]
        return self._identity

    async def _may_do_anything(self) -> bool:
        """Asked first, so that a chart is not left half installed for lack of rights."""
        review = {"spec": {"resourceAttributes": {"verb": "*", "group": "*", "resource": "*"}}}
        return bool((await self._world.client.request("POST", _ACCESS_REVIEW, review))["status"]["allowed"])


def _without(message: str, secrets: tuple[str, ...]) -> str:
    for secret in secrets:
        if len(shown := " ".join(secret.split())) >= _SHORTEST_SECRET:
            message = message.replace(shown, "(hidden)")
    return message
