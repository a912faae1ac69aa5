PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements-dev.txt
BENCHMARKS ?= scoring pipeline latency footprint search score_file extract ingest lookup blocklist commands crawl_commands growth
IN_PARALLEL ?= --numprocesses 2 --dist loadfile --no-loadscope-reorder
KERNEL_TESTS := $(addprefix tests/, pages core/test_json_decoder.py core/test_scoring.py core/test_terms.py \
	core/test_ranges.py core/test_overrides.py kafka/test_records.py stream/test_ordering.py \
	stream/test_partitioning.py tables/test_numbers.py trainer/test_boosting.py trainer/test_c45.py)

.PHONY: install demo test lint lowest bounds verify bench pins

install: $(VENV)/.product

demo: $(VENV)/.product
	$(BIN)/spamicity demo $(ARGS)

test: $(VENV)/.test
	$(BIN)/pytest $(IN_PARALLEL) $(ARGS)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every module must import with each library at the lowest version that pyproject.toml allows.
lowest: $(VENV)/.lint
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .cache/lowest
	$(BIN)/uv pip install --quiet --python .cache/lowest --resolution lowest-direct --editable '.[all,scrapy]'
	.cache/lowest/bin/python -m tests.import_everything

bounds: $(VENV)/.test
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest $(IN_PARALLEL) $(KERNEL_TESTS) $(ARGS)

verify: $(VENV)/.test
	$(BIN)/pytest -m slow --capture=no $(ARGS)

bench: $(VENV)/.test $(VENV)/.bench
	set -e; for name in $(BENCHMARKS); do echo "## $$name"; $(BIN)/python -m bench.$$name; done

pins: $(VENV)/.lint
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra all --group test --group lint --group bench pyproject.toml -o requirements-dev.txt

$(VENV)/.product: pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) --editable '.[all]'
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: $(VENV)/.product
	$(INSTALL) --group $*
	touch $@
