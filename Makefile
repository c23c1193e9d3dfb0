PYTHON ?= python3
BIN := .venv/bin
JARS := .cache/kafka/libs
REGISTRY := .cache/kafka/registry
HAVE_JAVA := $(shell command -v java >/dev/null && command -v mvn)

COMPILED := PYTHONPATH=$(abspath .cache/compiled)

.PHONY: demo test lint compiled kafka simulate chaos bench

demo: .venv/.installed  ## a fixed threshold beside qhat, on a model whose input degrades
	@$(BIN)/qhat demo

test:  ## linters, then every test
	$(if $(HAVE_JAVA),,@echo "Java or Maven is missing, so the tests against Kafka cannot run.")
	$(MAKE) --no-print-directory --jobs 3 compiled lint $(if $(HAVE_JAVA),$(REGISTRY)/.fetched)
	$(COMPILED) $(BIN)/pytest tests --numprocesses 4 --dist worksteal

compiled: .venv/.dev  ## a compiled copy of both packages, as the install in .venv is interpreted
	$(BIN)/python deploy/compile.py .cache/compiled

lint: .venv/.dev  ## with the examples in docstrings
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --quiet core

kafka: .venv/.installed $(JARS)/.fetched  ## a local broker on 127.0.0.1:9092, until Ctrl-C
	@deploy/kafka/start.sh $(JARS) .cache/kafka/data 9092 9093

simulate: compiled  ## 10,000 seeded faults on Kafka in memory, with every answer checked after each
	$(COMPILED) $(BIN)/python -m tests.kafka.simulated $(or $(FAULTS),10000) $(or $(SEED),0)

chaos: compiled $(JARS)/.fetched  ## 200 faults with each client on three brokers under traffic, with every answer checked after each
	$(COMPILED) $(BIN)/python -m tests.kafka.chaos $(or $(FAULTS),200) $(or $(SEED),0)

bench: compiled $(JARS)/.fetched  ## speed beside other tools, each in an environment of its own; BENCH= names another
	$(COMPILED) $(BIN)/python -m tests.benchmarks.$(or $(BENCH),speed) $(PARTS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "qhat needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	@touch $@ .venv/.installed

$(JARS)/.fetched: deploy/kafka/pom.xml
	$(if $(HAVE_JAVA),,$(error A local Kafka needs Java 17 or later, and Maven))
	rm -rf $(JARS)
	mvn --quiet --batch-mode --file $< dependency:copy-dependencies -DoutputDirectory=$(abspath $(JARS))
	@touch $@

$(REGISTRY)/.fetched: $(JARS)/.fetched
	mvn --quiet --batch-mode dependency:copy -DoutputDirectory=$(abspath $(REGISTRY)) \
	  -Dartifact=io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all
	@touch $@
