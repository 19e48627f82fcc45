"""Finding free ranges within a cluster's range."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network

Network = IPv4Network | IPv6Network


class Space:
    """One family's range, and what is taken of it. Ranges of different sizes can be mixed."""

    def __init__(self, whole: Network, taken: Iterable[Network]) -> None:
        self._whole = whole
        self._free: list[range] = []
        start, end = _bounds(whole)
        for first, after in sorted(_bounds(each) for each in taken if each.version == whole.version):
            self._free.append(range(start, min(first, end)))
            start = max(start, after)
        self._free = [gap for gap in (*self._free, range(start, end)) if gap]

    def take(self, mask: int, after: Network | None = None) -> Network | None:
        """The first free range past `after`, or else the first of all. So a range just freed rests for a while."""
        if not self._whole.prefixlen <= mask <= self._whole.max_prefixlen:
            return None
        size = 1 << (self._whole.max_prefixlen - mask)
        for floor in (_bounds(after)[1] if after else 0, 0):
            for index, gap in enumerate(self._free):
                first = -(-max(gap.start, floor) // size) * size
                if first + size <= gap.stop:
                    self._free[index : index + 1] = filter(
                        None, (range(gap.start, first), range(first + size, gap.stop))
                    )
                    return type(self._whole)((first, mask))
        return None


def _bounds(network: Network) -> tuple[int, int]:
    first = int(network.network_address)
    return first, first + (1 << (network.max_prefixlen - network.prefixlen))
