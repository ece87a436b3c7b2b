PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo install test test-slow lint

demo: install  ## Train on CartPole, through to a pushed SavedModel.
	"$(BIN)/miai" train dqn CartPole-v1

install: $(VENV)/.installed

test: lint
	"$(BIN)/pytest" -n 2

test-slow: $(VENV)/.installed-dev
	"$(BIN)/pytest" -n 2 -m slow

# mypy needs the package's folder to be called miai, so it gets a link of that name.
lint: $(VENV)/.installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/lint-imports" --no-cache
	link=$$(mktemp -d) && ln -s "$(CURDIR)" "$$link/miai" && cd "$$link" && \
		"$(BIN)/mypy" --config-file miai/pyproject.toml --cache-dir "$(CURDIR)/.mypy_cache" -p miai; \
		status=$$?; rm -r "$$link"; exit $$status

$(VENV)/.installed: setup.cfg constraints.txt
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
