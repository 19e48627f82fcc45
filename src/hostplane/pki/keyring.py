"""All the keys of one cluster, made when they are first asked for."""

import secrets
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from hostplane.pki import certificates
from hostplane.pki.certificates import YEAR, Pair

T = TypeVar("T")

_RENEW_AFTER = 2 / 3  # of a certificate's lifetime


class Leaf(msgspec.Struct, frozen=True):
    request: str
    pair: Pair

    @property
    def renewal(self) -> float:
        return self.pair.issued + (self.pair.expires - self.pair.issued) * _RENEW_AFTER


class Keyring(msgspec.Struct, dict=True):
    """Of each authority and each secret, the first is in use and any other is merely trusted, as during a rotation.

    Asking for the same thing twice gives the same answer, so rendering a cluster again changes nothing.
    """

    authorities: dict[str, list[Pair]] = {}
    signing_keys: dict[str, list[str]] = {}
    symmetric_keys: dict[str, list[str]] = {}
    leaves: dict[str, Leaf] = {}
    bridges: dict[str, str] = {}
    """For each authority that has had a predecessor, its certificate as that one signed it."""
    lifetime: float = YEAR

    def __post_init__(self) -> None:
        self._asked: set[str] = set()

    def __repr__(self) -> str:
        return "Keyring()"

    def authority(self, name: str) -> Pair:
        return self._authorities(name)[0]

    def trusted(self, name: str) -> str:
        """The authority's certificates. The order changes with the signer, which restarts the programs that hold it."""
        return "".join(pair.certificate for pair in self._authorities(name))

    def signing(self, name: str) -> list[str]:
        return _held(self.signing_keys, name, certificates.new_key)

    def symmetric(self, name: str) -> list[str]:
        return _held(self.symmetric_keys, name, _new_symmetric_key)

    def leaf(
        self, authority: str, user: str, *, groups: Sequence[str] = (), hosts: Sequence[str] = (), client: bool = True
    ) -> Pair:
        """A certificate, issued anew if the request or its signer has changed or it is due for renewal."""
        # A program may sign in under the name with which it also serves.
        name, signer = f"{authority}/{user}{'' if client else '/serving'}", self.authority(authority)
        request = repr((list(groups), sorted(set(hosts)), client, self.lifetime, signer.certificate[-80:]))
        held = self.leaves.get(name)
        if held is None or held.request != request or held.renewal <= time.time():
            hosts = list(dict.fromkeys(hosts))
            pair = certificates.issue(signer, user, groups=groups, hosts=hosts, client=client, lifetime=self.lifetime)
            held = self.leaves[name] = Leaf(request, pair)
        self._asked.add(name)
        return held.pair

    def add_successors(self) -> None:
        """The first step of a rotation: new keys are trusted, and not yet used."""
        for name, authorities in self.authorities.items():
            authorities.append(_new_authority(name))
        for keys in self.signing_keys.values():
            keys.append(certificates.new_key())
        for keys in self.symmetric_keys.values():
            keys.append(_new_symmetric_key())

    def promote_successors(self) -> None:
        self.authorities = {name: held[::-1] for name, held in self.authorities.items()}
        self.signing_keys = {name: held[::-1] for name, held in self.signing_keys.items()}
        self.symmetric_keys = {name: held[::-1] for name, held in self.symmetric_keys.items()}
        self.bridges = {name: certificates.cross_sign(*pair) for name, pair in self.authorities.items() if pair[1:]}

    def drop_predecessors(self) -> None:
        """The last step, once nothing is signed or encrypted with them any more."""
        self.authorities = {name: held[:1] for name, held in self.authorities.items()}
        self.signing_keys = {name: held[:1] for name, held in self.signing_keys.items()}
        self.symmetric_keys = {name: held[:1] for name, held in self.symmetric_keys.items()}

    def forget_unused(self) -> None:
        """Drop the leaves that were not asked for since the last call."""
        self.leaves = {name: leaf for name, leaf in self.leaves.items() if name in self._asked}
        self._asked = set()

    def next_renewal(self) -> float:
        return min(leaf.renewal for leaf in self.leaves.values())

    def first_expiry(self) -> float:
        pairs = [leaf.pair for leaf in self.leaves.values()] + [each[0] for each in self.authorities.values()]
        return min(pair.expires for pair in pairs)

    def _authorities(self, name: str) -> list[Pair]:
        return _held(self.authorities, name, lambda: _new_authority(name))


def _held(store: dict[str, list[T]], name: str, make: Callable[[], T]) -> list[T]:
    if name not in store:
        store[name] = [make()]
    return store[name]


def _new_authority(name: str) -> Pair:
    # A subject of its own: some TLS libraries try only the first trusted certificate that bears the issuer's name.
    return certificates.new_authority(f"hostplane-{name}-{secrets.token_hex(4)}")


def _new_symmetric_key() -> str:
    return secrets.token_hex(32)
