"""The command `hostplane cloud-controller-manager`."""

import json
import logging
import sys
from collections.abc import Sequence
from importlib import metadata

from hostplane.cloud import flags
from hostplane.cloud import options as cloud_options
from hostplane.errors import HostplaneError

log = logging.getLogger(__name__)

_USAGE = """Usage: hostplane cloud-controller-manager FLAGS

Connects a cluster to Azure: Nodes, pod ranges, routes and load balancers. It takes the flags, the cloud config
and the annotations of cloud-provider-azure.
"""


def main(argv: Sequence[str]) -> int:
    """Every failure gives status 1, as it does in the program that this one replaces."""
    try:
        options = cloud_options.parse(argv)
        if options.help:
            print(_USAGE, flags.describe(cloud_options.Options), sep="\n")
        elif options.version != "false":
            print(f"hostplane cloud-controller-manager {metadata.version('hostplane')}")
        else:
            _run(options)
    except HostplaneError as error:
        print(*(f"error: {line}" for line in str(error).splitlines()), sep="\n", file=sys.stderr)
        return 1
    return 0


def _run(options: cloud_options.Options) -> None:
    # These take most of a second to import, which --help and a mistyped flag need not wait for.
    from hostplane.cloud import program
    from hostplane.kube.serving import run_until_signalled

    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(_JsonFormatter() if options.log_format == "json" else text)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("hostplane").setLevel(logging.DEBUG if options.v >= 2 else logging.INFO)
    logging.getLogger("azure").setLevel(logging.CRITICAL)  # it logs each failure that it also raises
    if idle := flags.without_effect(options):
        log.info("accepted, with no effect: %s", ", ".join(idle))
    run_until_signalled(program.run(options))


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps({"ts": record.created, "level": record.levelname, "msg": super().format(record)})
