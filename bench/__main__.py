import argparse
import importlib
from pathlib import Path

import uvloop

from bench.report import Report

AREAS = ["clusters", "fleet", "cloud", "machines", "extensions", "day_two", "backups", "instant", "fixtures"]
LAB_AREAS = ["pods", "local_workers"]  # need root: make bench-lab

parser = argparse.ArgumentParser(prog="python -m bench")
parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join([*AREAS, *LAB_AREAS]))
parser.add_argument("--lab", action="store_true", help="the areas that need the lab")
parser.add_argument("--large", action="store_true", help="also measure at ten times the usual size")
parser.add_argument("--upstream-ccm", type=Path, help="cloud-provider-azure's program, to measure beside ours")
options = parser.parse_args()

report = Report()
for area in options.areas or (LAB_AREAS if options.lab else AREAS):
    uvloop.run(importlib.import_module(f"bench.{area}").run(report, options))
