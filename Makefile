PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo lint test test-lab test-by-hand reference bench bench-lab

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	echo '{apiVersion: hostplane.dev/v1alpha1, kind: HostedControlPlane, metadata: {name: demo}}' | $(BIN)/hostplane apply -f -
	$(BIN)/hostplane list
	$(BIN)/hostplane kubectl demo -- version
	$(BIN)/hostplane kubectl demo -- get namespaces,serviceaccounts
	@echo "The cluster is still running. To remove it: $(BIN)/hostplane delete demo && $(BIN)/hostplane down"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: setup
	$(BIN)/pytest --numprocesses 3 --dist loadfile  # one more than the cores of CI, as many tests wait

# Real kubelets, in namespaces with no route out. Needs root, on Debian.
test-lab: setup
	tools/install-lab.sh
	$(BIN)/python -m tests.lab.sandbox pytest -m 'lab and not by_hand'

test-by-hand: setup
	tools/install-lab.sh
	$(BIN)/pytest -m 'by_hand and not lab'
	$(BIN)/python -m tests.lab.sandbox pytest -m 'by_hand and lab'

reference: setup
	$(BIN)/python -m tools.reference

bench: setup
	$(BIN)/python -m bench $(OPTIONS)

bench-lab: setup
	tools/install-lab.sh
	$(BIN)/python -m tests.lab.sandbox python -m bench --lab $(OPTIONS)
