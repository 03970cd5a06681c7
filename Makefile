PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel

demo: .venv/installed
	$(BIN)/ketfit demo

# There is a worker on every core, so more threads would only get in each other's way.
test: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers auto
	$(BIN)/lint-imports --no-cache

# Installs from a built wheel and from this repository's URL, and runs each copy away from the checkout.
wheel: .venv/installed
	set -e; bin="$(CURDIR)/$(BIN)"; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; cd "$$scratch"; \
	"$$bin/pip" wheel --quiet --no-deps "$(CURDIR)"; \
	"$$bin/pip" install --quiet --no-deps --target wheel ketfit-*.whl; \
	if [ -e "$(CURDIR)/.git" ]; then "$$bin/pip" install --quiet --no-deps --target git "git+file://$(CURDIR)"; fi; \
	for copy in $$(ls -d */ | tr -d /); do \
		PYTHONPATH=$$copy "$$bin/python" -c "import ketfit, os; assert os.path.samefile(ketfit.__path__[0], '$$copy/ketfit')"; \
		PYTHONPATH=$$copy $$copy/bin/ketfit demo --report $$copy.html | grep Fidelity; \
	done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed
