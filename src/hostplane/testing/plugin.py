"""The pytest plugin. pytest loads it in every run, so it imports the rest of hostplane only when a fixture is used."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import pairwise
from os import PathLike
from typing import TYPE_CHECKING, Any

import pytest

from hostplane.errors import HostplaneError

if TYPE_CHECKING:
    from hostplane.testing.handle import Handle
    from hostplane.testing.running import Cluster

_FRESH, _SHARED = "kube_cluster", "kube_cluster_session"

Settings = dict[str, Any]
"""The arguments of `hostplane.testing.cluster`."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("hostplane").addoption(
        "--kube-version", action="append", metavar="VERSION", help="Run cluster tests on this Kubernetes. Repeatable."
    )
    parser.addini("kube_versions", "Kubernetes versions on which cluster tests run.", type="args")
    parser.addini("kube_manifests", "Files and folders that are applied to every cluster.", type="paths")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_FRESH}(version, manifests, spec, without): settings of this test's cluster")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    versions = metafunc.config.getoption("kube_version") or metafunc.config.getini("kube_versions")
    if versions and "kube_version" in metafunc.fixturenames and "version" not in _marked(metafunc.definition):
        metafunc.parametrize("kube_version", versions, indirect=True, scope="session")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    for fixture in (_FRESH, _SHARED) if report.failed else ():
        if cluster := getattr(item, "funcargs", {}).get(fixture):
            report.sections += [(f"{fixture}: {name}", text) for name, text in cluster.logs().items()]
    return report


@pytest.fixture(scope="session")
def kube_version(request: pytest.FixtureRequest) -> str | None:
    """The version from --kube-version or kube_versions that this test runs on, or None for the default."""
    return getattr(request, "param", None)


@pytest.fixture(scope="session")
def kube_cluster_session(pytestconfig: pytest.Config, kube_version: str | None) -> Iterator["Cluster"]:
    """A real Kubernetes cluster that all tests share."""
    with _start({"version": kube_version, "manifests": pytestconfig.getini("kube_manifests")}) as cluster:
        yield cluster


@pytest.fixture
def kube_cluster(
    request: pytest.FixtureRequest, kube_version: str | None, _kube_supply: "_Supply"
) -> Iterator["Cluster"]:
    """A real Kubernetes cluster for this test alone. Its `kubeconfig` is a path."""
    handle = _kube_supply.take(_settings(request.node, kube_version))
    cluster = handle.__enter__()
    _kube_supply.prepare_after(request.node, kube_version)
    yield cluster
    handle.release()


@pytest.fixture(scope="session")
def _kube_supply(request: pytest.FixtureRequest) -> Iterator["_Supply"]:
    supply = _Supply([item for item in request.session.items if _FRESH in getattr(item, "fixturenames", ())])
    yield supply
    supply.close()


class _Supply:
    """Starts the next test's cluster while this one runs. Under xdist, the next in the list is only a good guess."""

    def __init__(self, items: list[pytest.Item]) -> None:
        self._following = dict(pairwise(items))
        self._spare: tuple[Settings, Handle] | None = None
        self._handles: list[Handle] = []

    def take(self, settings: Settings) -> "Handle":
        spare, self._spare = self._spare, None
        if spare and spare[0] == settings:
            return spare[1]
        if spare:
            spare[1].release()
        self._handles.append(_start(settings))
        return self._handles[-1]

    def prepare_after(self, item: pytest.Item, version: str | None) -> None:
        if following := self._following.get(item):
            version = (
                following.callspec.params.get("kube_version", version) if hasattr(following, "callspec") else version
            )
            with suppress(HostplaneError, TypeError):  # bad settings are that test's failure, and not this one's
                self._spare = (settings := _settings(following, version)), self.take(settings)

    def close(self) -> None:
        for handle in self._handles:
            handle.release()
        for handle in self._handles:
            handle.close()


def _marked(item: pytest.Item) -> Settings:
    marker = item.get_closest_marker(_FRESH)
    return {**dict(zip(["version"], marker.args, strict=False)), **marker.kwargs} if marker else {}


def _settings(item: pytest.Item, version: str | None) -> Settings:
    given = _marked(item)
    own = given.get("manifests", [])
    beside_the_test = [item.path.parent / path for path in ([own] if isinstance(own, str | PathLike) else own)]
    return {"version": version, **given, "manifests": [*item.config.getini("kube_manifests"), *beside_the_test]}


def _start(settings: Settings) -> "Handle":
    from hostplane.testing.handle import cluster

    return cluster(**settings).begin()
