PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
VERL_VENV ?= .venv-verl
# Exits 1 under a Python that the pins do not admit.
SUPPORTED := import sys; v = sys.version_info[:3]; sys.exit(not (3, 11) <= v < (3, 15) or v == (3, 14, 1))

.PHONY: book serve full-edition install trainers verl new-venv test test-slow test-site \
	test-claims lint shipped benchmarks

book: $(INSTALLED)
	$(BIN)/fidelity build

serve: $(INSTALLED)
	$(BIN)/fidelity serve

full-edition: $(INSTALLED)
	$(BIN)/fidelity record make --fresh
	$(BIN)/fidelity build

install: $(INSTALLED)

trainers: $(INSTALLED)
	$(BIN)/python -m pip install --quiet -r requirements.txt -r requirements-trainers.txt

# verl wants an older transformers and tensordict than the book's, so it keeps only the pin of torch.
# Its trainer imports the last three packages, which it does not declare.
verl:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 13))' || { \
		echo "verl needs Python 3.11 or 3.12. Name one, as in: make verl PYTHON=python3.12"; exit 1; } >&2
	$(PYTHON) -m venv --upgrade-deps $(VERL_VENV)
	$(VERL_VENV)/bin/python -m pip install --quiet $$(grep '^torch==' requirements.txt) -e . \
		verl==0.9.1 cachetools fastapi uvicorn

test: $(INSTALLED)
	$(BIN)/pytest -n auto -m "not slow"

test-slow: $(INSTALLED)
	$(BIN)/pytest -n auto -m slow

test-site: $(INSTALLED)
	FIDELITY_SITE=$${FIDELITY_SITE:-_build/html} $(BIN)/pytest -n auto tests/site

test-claims: $(INSTALLED)
	FIDELITY_TEST_REMOVALS=1 $(BIN)/pytest -n auto tests/chapters/test_claims_can_fail.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

shipped: $(INSTALLED)
	$(BIN)/python -m fidelity_lab.book.site.shipped

benchmarks: $(INSTALLED)
	$(BIN)/python benchmarks/protocol.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/tasks.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/serving.py
	$(BIN)/python benchmarks/files.py

$(INSTALLED): requirements.txt pyproject.toml
	@$(BIN)/python -c 'import pip; $(SUPPORTED)' 2>/dev/null || $(MAKE) --no-print-directory new-venv
	$(BIN)/python -m pip install --quiet -r requirements.txt -e .
	touch $@

# It replaces a venv of the wrong Python, or one left half made, but never empties any other folder.
new-venv:
	@$(PYTHON) -c '$(SUPPORTED)' || { \
		echo "Fidelity needs Python 3.11 to 3.14, except 3.14.1. $(PYTHON) is: $$($(PYTHON) -V 2>&1)"; \
		echo "Name another, as in: make install PYTHON=python3.12"; exit 1; } >&2
	$(PYTHON) -m venv --upgrade-deps $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)
