"""`python -m hostplane.machines.local FOLDER` runs a cluster's network and machines until SIGTERM."""

import sys
from pathlib import Path

from hostplane.errors import HostplaneError
from hostplane.kube.serving import run_until_signalled
from hostplane.machines.local import program

try:
    run_until_signalled(program.run(Path(sys.argv[1])))
except (HostplaneError, OSError) as error:
    sys.exit(str(error))
