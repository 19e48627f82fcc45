"""The management cluster that a command goes to."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from hostplane import documents, formats
from hostplane.api import validation
from hostplane.api.cluster import HCP, KUBECONFIG_KEY, require_installed
from hostplane.cli.progress import Progress
from hostplane.errors import HostplaneError, InputError
from hostplane.kube import config, kinds
from hostplane.kube.client import Client, UnreachableError
from hostplane.kube.kinds import Object
from hostplane.kube.objects import Key, decode_secret, dig
from hostplane.management.home import Home


class Choice(msgspec.Struct, frozen=True):
    """A management cluster other than the embedded one, as `hostplane use` saves it."""

    kubeconfig: str
    context: str | None = None
    format: int = 1


@dataclass(frozen=True)
class Target:
    home: Home
    choice: Choice | None
    given_namespace: str | None
    progress: Progress
    saved: bool

    @classmethod
    def of(cls, kubeconfig: str | None, context: str | None, namespace: str | None, progress: Progress) -> "Target":
        home, choice = Home(), None
        if namespace is not None:
            validation.check_name(namespace)
        if kubeconfig is not None or context is not None:
            choice = Choice(
                str(Path(_own_kubeconfig(context) if kubeconfig is None else kubeconfig).absolute()), context
            )
        elif home.choice.exists():
            choice = formats.decode(home.choice.read_bytes(), Choice, home.choice)
        return cls(home, choice, namespace, progress, saved=kubeconfig is None and context is None)

    @property
    def embedded(self) -> bool:
        return self.choice is None

    def only_embedded(self) -> "Target":
        """For commands that make no sense elsewhere. A saved choice is passed over, but an option is a mistake."""
        if self.choice and not self.saved:
            raise InputError("this command is for the embedded management cluster: drop --kubeconfig and --context")
        return replace(self, choice=None)

    def pinned_choice(self) -> Choice:
        """With the context by name, so that a later `kubectl config use-context` redirects nothing."""
        assert self.choice
        current = documents.load_file(Path(self.choice.kubeconfig)).get("current-context")
        return Choice(self.choice.kubeconfig, self.choice.context or current)

    @property
    def is_empty(self) -> bool:
        """Whether it is an embedded management cluster that has never been started."""
        return self.embedded and not self.home.kubeconfig.exists()

    @property
    def namespace(self) -> str:
        return self.given_namespace or (self.config().namespace if self.choice else "default")

    def config(self) -> config.Config:
        if self.choice:
            return config.load(Path(self.choice.kubeconfig), self.choice.context)
        if self.is_empty:
            raise HostplaneError(f"there are no clusters in {self.home.path} yet: make one with `hostplane create`")
        return config.load(self.home.kubeconfig)

    async def start(self, version: str = "") -> None:
        """Bring the embedded management cluster up, if that is the target."""
        if self.embedded and not await self.home.is_up():
            from hostplane.management import embedded  # most commands find it running

            self.progress.say("starting the management cluster")
            await embedded.start(self.home, self.progress.download, version)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Client]:
        async with Client(self.config()) as client:
            try:
                yield client
            except UnreachableError as error:
                if self.embedded and client.config.server in str(error):
                    raise HostplaneError(
                        "the management cluster is not running: start it with `hostplane up`"
                    ) from None
                raise

    async def cluster(self, client: Client, name: str) -> Object:
        validation.check_name(name)
        if resource := await client.find(HCP, name, self.namespace):
            return resource
        await require_installed(client)
        raise HostplaneError(f"there is no cluster {name} in the namespace {self.namespace}")


async def admin_config(client: Client, resource: Object) -> config.Config:
    key, name = Key.of(resource), dig(resource, "status", "kubeconfig", "name")
    secret = await client.find(kinds.SECRET, name, key.namespace) if name else None
    if secret is None:
        raise HostplaneError(f"the cluster {key.name} has no kubeconfig yet: see `hostplane status {key.name}`")
    return config.parse_inline(decode_secret(secret).get(KUBECONFIG_KEY, b""), f"the Secret {name}")


@asynccontextmanager
async def connect_inside(client: Client, resource: Object) -> AsyncIterator[Client]:
    """To the hosted cluster, as its administrator."""
    async with Client(await admin_config(client, resource)) as inside:
        yield inside


def _own_kubeconfig(context: str | None) -> Path:
    """The one of the user's files that has the context."""
    listed = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
    for path in filter(Path.is_file, map(Path, listed.split(os.pathsep))):
        if any(dig(each, "name") == context for each in documents.load_file(path).get("contexts") or []):
            return path
    raise InputError(f"there is no context {context!r} in {listed}")
