"""`python -m hostplane.machines.node FOLDER` runs a node in the foreground until SIGTERM."""

import sys
from pathlib import Path

from hostplane.errors import HostplaneError
from hostplane.machines.node import init

if len(sys.argv) != 2:
    print("usage: python -m hostplane.machines.node FOLDER", file=sys.stderr)
    sys.exit(2)
try:
    sys.exit(init.run_node(Path(sys.argv[1])))
except (HostplaneError, OSError) as error:
    sys.exit(str(error))
