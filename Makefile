PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test lint bench

# Tests that need no model, browser or sandbox. `make quick` fails if one of these paths has gone,
# or if together they take over a minute.
QUICK := tests/stats tests/trial tests/test_api.py tests/test_results.py \
	tests/spec/test_schemas.py tests/spec/test_shapes.py tests/spec/test_pages.py \
	tests/spec/test_contract_conformance.py tests/contract/test_datasets.py \
	tests/contract/test_in_memory.py tests/graders/test_answers.py tests/graders/test_verdicts.py \
	tests/graders/test_tool_calls.py tests/graders/test_state_diff_rows.py \
	tests/environments/test_python_tools.py tests/scaffolds/test_scaffolds.py \
	tests/routes/test_errors.py tests/run/test_execute.py tests/run/test_regrade.py \
	tests/bundle/test_verify.py

demo: .venv/installed-local
	$(BIN)/evalpact run contracts/order-desk/contract.toml

quick: .venv/installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest -n 2 --dist loadgroup --session-timeout 60 $(QUICK)

test: .venv/installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest -n 2 --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.run

$(BIN)/python:
	$(PYTHON) -m venv .venv

.PRECIOUS: .venv/installed-%
.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	$(BIN)/python -m compileall -q validator reference_runner
	touch $@
