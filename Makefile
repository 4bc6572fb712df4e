PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
READY := .venv/.installed
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q

# One word for the shell, whatever the text holds.
quoted = '$(subst ','\'',$(1))'
# WITH is split at spaces, and each part is passed as it was written.
ARGUMENTS = $(foreach word,$(value WITH),$(call quoted,$(word)))

.PHONY: book chapter vary test test-site test-install lint lab bench

# The site, in _build/html. With STRICT=1, a failed claim, a warning or missing data is an error.
book: $(READY)
	$(BIN)/python -m scripts.build $(if $(STRICT),--strict) $(ARGUMENTS)

# One page alone: make chapter PAGE=book/examples/mems.md WITH="seed=1 runs=60"
chapter: $(READY)
	$(BIN)/python -m scripts.chapter $(call quoted,$(value PAGE)) $(ARGUMENTS)

# Every chapter with another seed and a fifth of its runs, in _build/varied.
# To check the claims over several seeds: make vary WITH="--seeds 1 2 3 4"
vary: $(READY)
	$(BIN)/python -m scripts.vary $(ARGUMENTS)

test: $(READY)
	$(PYTEST) -n 2 --doctest-modules ocbook tests

# Visits the built site, and JupyterLab, with the chromium on PATH.
test-site: $(READY)
	$(PYTEST) -n 2 --browser -m browser tests/book --ignore tests/book/test_install.py

# Installs from the built site into a new environment, and runs a downloaded notebook there.
test-install: $(READY)
	$(PYTEST) --browser tests/book/test_install.py

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/python -m scripts.lint
	$(BIN)/mypy ocbook scripts

lab: $(READY)
	JUPYTER_PATH=$(call quoted,$(CURDIR)/.venv/share/jupyter) $(BIN)/python -m jupyterlab \
		--ServerApp.contents_manager_class=scripts.lab.Contents \
		--LabApp.extra_labextensions_path=$(call quoted,$(CURDIR)/scripts/lab/extensions) \
		--LabApp.app_settings_dir=scripts/lab --LabApp.default_url=/lab/tree/book/index.md $(ARGUMENTS)

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGUMENTS)

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m scripts.environment
