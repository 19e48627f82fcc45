"""`python -m hostplane.machines.node FOLDER [PARENT]` runs a node until SIGTERM, or until the process PARENT ends."""

import os
import signal
import sys
from pathlib import Path

from hostplane.errors import HostplaneError
from hostplane.machines.node import init, kernel

if len(sys.argv) not in (2, 3):
    print("usage: python -m hostplane.machines.node FOLDER [PARENT]", file=sys.stderr)
    sys.exit(2)
if len(sys.argv) == 3:
    kernel.die_with_parent(signal.SIGTERM)
    if sys.argv[2] != str(os.getppid()):
        sys.exit("its parent has ended")
try:
    sys.exit(init.run_node(Path(sys.argv[1])))
except (HostplaneError, OSError) as error:
    sys.exit(str(error))
