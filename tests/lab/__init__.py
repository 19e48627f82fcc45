"""Real clusters with real nodes, in Linux namespaces on one machine. Needs root and `tools/install-lab.sh`.

    python -m tests.lab.sandbox pytest -m lab tests/lab/test_lab.py

`conftest.py` has the fixtures. A benchmark uses `management.start()` and `nodes.spare_nodes()` in the same sandbox.
To look around by hand, with kubectl on PATH:

    python -m tests.lab.sandbox python -m tests.lab bash
"""
