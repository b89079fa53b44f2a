# Each target sets up .venv first. All that they need is Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 2
HOME_ASSISTANT ?= $(HOME)/.cache/vfstream/home-assistant
DEBIAN ?= $(HOME)/.cache/vfstream/debian
BIN = $(VENV)/bin
PIP = $(BIN)/python -m pip --disable-pip-version-check

.PHONY: demo test test-home-assistant test-addon test-systemd test-container lint install dev wheel clean

demo: install
	$(BIN)/vfstream demo $(ARGS)

# A file's tests stay in one worker, so that its fixtures are made once. WORKERS=0 runs all in one process.
test: dev
	$(BIN)/python -m pytest --numprocesses=$(WORKERS) --dist=loadfile $(ARGS)

# It needs micromamba, and takes about three minutes.
test-home-assistant: dev
	scripts/install_home_assistant.sh $(HOME_ASSISTANT)
	VFSTREAM_HOME_ASSISTANT=$(HOME_ASSISTANT) $(BIN)/python -m pytest tests/daemon/home_assistant $(ARGS)

# It needs root, Chromium and the neural model too.
test-addon: dev
	scripts/install_home_assistant.sh $(HOME_ASSISTANT)
	VFSTREAM_HOME_ASSISTANT=$(HOME_ASSISTANT) scripts/test_addon.sh $(DEBIAN) \
		$(BIN)/python -m pytest tests/daemon/home_assistant/test_addon_image.py $(ARGS)

# These two need root on Debian, where they install packages, and the neural model. The second needs micromamba.
test-systemd: dev
	scripts/test_systemd.sh $(DEBIAN) $(BIN)/python -m pytest tests/deploy/test_systemd.py $(ARGS)

test-container: dev
	scripts/test_container.sh $(DEBIAN) $(BIN)/python -m pytest tests/deploy/test_container.py $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(VENV)/.installed

dev: $(VENV)/.installed-dev

wheel: $(VENV)/.created
	$(PIP) wheel --quiet --no-deps --wheel-dir dist .

clean:
	rm -rf .venv dist .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(VENV)/.created:
	@$(PYTHON) -c 'import sys; sys.exit("vfstream needs Python 3.11 or later: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.installed: pyproject.toml $(VENV)/.created
	@echo "Installing into $(VENV); the first time takes a minute or two."
	$(PIP) install --quiet --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml $(VENV)/.created
	@echo "Installing into $(VENV), with the tools for tests; the first time takes a minute or two."
	$(PIP) install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.installed
