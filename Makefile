PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: book chapter test test-site lint lab bench

# The site, in _build/html. With STRICT=1, any warning or missing data set is an error.
book: $(READY)
	$(BIN)/python -m scripts.build $(if $(STRICT),--strict)

# One page alone: make chapter PAGE=book/examples/mems.md WITH="seed=1 runs=60"
chapter: $(READY)
	$(BIN)/python -m scripts.chapter $(PAGE) $(WITH)

test: $(READY)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --doctest-modules ocbook tests

# Visits the built site, and JupyterLab, with the chromium on PATH.
test-site: $(READY)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --browser -m browser tests/book

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/python -m scripts.lint
	$(BIN)/mypy ocbook scripts

lab: $(READY)
	JUPYTER_PATH=$(CURDIR)/.venv/share/jupyter $(BIN)/python -m jupyterlab \
		--ServerApp.contents_manager_class=scripts.lab.Contents \
		--LabApp.app_settings_dir=scripts/lab --LabApp.default_url=/lab/tree/book/index.md $(WITH)

bench: $(READY)
	$(BIN)/python -m benchmarks $(WITH)

$(READY): requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r requirements.txt -e .
	touch $@
