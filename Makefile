# Each target sets up the virtual environment that it needs, and again when setup.cfg changes.
PYTHON ?= python3
WORKERS ?= -n auto --dist loadfile

.PHONY: example test floors lint clean

example: .venv-example/ready
	.venv-example/bin/python examples/quickstart.py

test: .venv/ready
	.venv/bin/python -m pytest $(WORKERS)

# The oldest versions have wheels up to Python 3.11: make floors PYTHON=python3.11
floors: .venv-floors/ready
	.venv-floors/bin/python -m pytest $(WORKERS)

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

clean:
	rm -rf .venv .venv-example .venv-floors build dist pyomo_spo.egg-info

.venv-example/ready: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/ready: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[test,lint]'
	touch $@

# Each "name>=version" in setup.cfg becomes "name==version".
.venv-floors/ready: setup.cfg pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	grep -oE '[][A-Za-z0-9_.-]+>=[0-9.]+' setup.cfg | sed 's/>=/==/' > $(@D)/floors.txt
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[test]' -r $(@D)/floors.txt
	touch $@
