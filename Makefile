# Each target sets up what it needs in .venv. Only Python 3.11+ must be present.
# Without Java 17+, the demo runs on Arrow, and the tests skip those that need Spark.

PYTHON ?= python3
RUNTIME_PYTHON ?= python3.12
BIN := .venv/bin
READY := .venv/.ready
# A second environment, so that only those who ask for PyTorch and TensorFlow get them.
HEAVY := .cache/frameworks
# The demo saves its size in its config, so a scaled one has a copy that git ignores.
SCALED := demo.yaml
# LightGBM needs OpenMP, which a bare Linux lacks. There, this folder links to scikit-learn's copy.
OPENMP := .venv/openmp

export LD_LIBRARY_PATH := $(if $(LD_LIBRARY_PATH),$(LD_LIBRARY_PATH):)$(CURDIR)/$(OPENMP)
export DAGSTER_DISABLE_TELEMETRY := 1
export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: help install demo dev flights pricing extraction resnet test test-all test-runtime lint
.PHONY: bench bench-resnet bench-scale bench-case-study pins java

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-17s %s\n", $$1, $$2}' Makefile

install: $(READY) ## Only make the environment

demo: $(READY) ## Make the sample and score a date; ARGS="--rows N --models N" scales it
	@$(BIN)/inference-assets demo $(if $(ARGS)$(wildcard $(SCALED)),--config $(SCALED)) $(ARGS)

dev: $(READY) ## Open Dagster's UI on the history that demo and run wrote
	@$(BIN)/inference-assets dev $(if $(wildcard $(SCALED)),--config $(SCALED)) $(ARGS)

flights pricing extraction resnet: export MLFLOW_LOGGING_LEVEL := ERROR
flights pricing extraction resnet: export MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR := false
flights: java ## Train on public flight data, score two later days, and print the error
	$(BIN)/python examples/flights/prepare.py
	for config in inference late-arrow late-spark; do \
		$(BIN)/inference-assets run --config examples/flights/$$config.yaml \
			--date 2013-10-01 --to 2013-10-02 --refresh-models || exit; \
	done
	$(BIN)/python examples/flights/evaluate.py

pricing: $(READY) ## Draw price curves on public retail data, and pick each item's best price
	$(BIN)/python examples/pricing/prepare.py
	$(BIN)/inference-assets run --config examples/pricing/inference.yaml \
		--date 1992-10-01 --refresh-models
	$(BIN)/python examples/pricing/best_prices.py

extraction: java ## Read fields out of text, and print their accuracy
	$(BIN)/python examples/extraction/prepare.py
	$(BIN)/inference-assets run --config examples/extraction/inference.yaml \
		--date 2026-01-01 --refresh-models

resnet: java $(HEAVY)/.ready ## Classify a folder of photos with a pretrained ResNet
	$(HEAVY)/bin/python examples/resnet/prepare.py
	$(HEAVY)/bin/inference-assets run --config examples/resnet/inference.yaml \
		--date 2026-01-01 --refresh-models
	$(HEAVY)/bin/python examples/resnet/evaluate.py

# Small Spark jobs mostly wait for one driver thread, so two processes share the files.
test: $(READY) ## Run the tests, on real Spark, Delta, MLflow and Dagster
	@$(BIN)/python -m inference_assets.spark.java --if-installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-all: java $(HEAVY)/.ready ## Also the slow tests: PyTorch, Keras, real clusters and kills
	$(HEAVY)/bin/pytest -m "" --numprocesses 2 --dist loadfile $(ARGS)

test-runtime: ## Run the cluster-side tests on the versions of Databricks Runtime 17.3 LTS
	$(RUNTIME_PYTHON) -m venv .cache/runtime
	.cache/runtime/bin/pip install --quiet --requirement runtime-constraints.txt
	.cache/runtime/bin/pytest $(addprefix inference_assets_tests/,advice layouts models scoring sources spark steps trees) \
		-m "not slow and not on_arrow" $(ARGS)

lint: $(READY) ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: java ## Print the benchmark tables; run it on an idle machine
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.gate
	$(BIN)/python -m benchmarks.kernel
	$(BIN)/python -m benchmarks.logged_models
	$(BIN)/python -m benchmarks.wrappers
	$(BIN)/python -m benchmarks.contributions
	$(BIN)/python -m benchmarks.curves
	$(BIN)/python -m benchmarks.price_grid
	$(BIN)/python -m benchmarks.reuse
	$(BIN)/python -m benchmarks.std_and_replace
	$(BIN)/python -m benchmarks.pipeline
	$(BIN)/python -m benchmarks.feed
	$(BIN)/python -m benchmarks.many_models
	$(BIN)/python -m benchmarks.forecast
	$(BIN)/python -m benchmarks.plan
	$(BIN)/python -m benchmarks.generic
	$(BIN)/python -m benchmarks.erasure
	$(BIN)/python -m benchmarks.status

bench-resnet: java $(HEAVY)/.ready ## Time a ResNet, with prefetch on and off
	$(HEAVY)/bin/python -m benchmarks.resnet

bench-scale: java ## Score 5M and 50M rows; needs 14 GB of disk
	$(BIN)/python -m benchmarks.scale

bench-case-study: $(READY) ## Publish 26M items at 21 prices; needs 20 GB of disk; ARGS="--rows N"
	$(BIN)/python -m benchmarks.case_study $(ARGS)

pins: $(READY) ## Write the environment's versions to constraints.txt
	$(BIN)/pip freeze --exclude-editable > constraints.txt

# Fails with one message if Java or Delta's jars cannot be had.
java: $(READY)
	@$(BIN)/python -m inference_assets.spark.java

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)")'
	@echo "Installing into .venv; this takes a few minutes, once."
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@mkdir -p $(OPENMP)
	@$(BIN)/python -c 'import ctypes; ctypes.CDLL("libgomp.so.1")' 2>/dev/null || \
		find "$(CURDIR)/.venv/lib" -path '*/scikit_learn.libs/libgomp*' \
			-exec ln -sf {} $(OPENMP)/libgomp.so.1 ';'
	@touch $@

$(HEAVY)/.ready: $(READY) frameworks-constraints.txt
	@echo "Installing PyTorch and TensorFlow into $(HEAVY); this takes 9 GB, once."
	@$(PYTHON) -m venv $(HEAVY)
	@$(HEAVY)/bin/pip install --quiet --constraint constraints.txt \
		--constraint frameworks-constraints.txt --editable '.[dev,torch,tensorflow]' timm \
		category_encoders onnx onnxruntime prophet skl2onnx
	@touch $@
