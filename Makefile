# Each target sets up the virtual environment that it needs, and again when setup.cfg changes.
PYTHON ?= python3

.PHONY: example test lint clean

example: .venv-example/ready
	.venv-example/bin/python examples/quickstart.py

test: .venv/ready
	.venv/bin/python -m pytest -n auto --dist loadfile

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

clean:
	rm -rf .venv .venv-example build dist pyomo_spo.egg-info

.venv-example/ready: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/ready: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[test,lint]'
	touch $@
