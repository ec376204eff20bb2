.DEFAULT_GOAL := help
PYTHON ?= python3

# Make's own variables may stand in .env. The keys there are read by metaharness alone.
dotenv = $(shell sed -nE 's/\r$$//; s/^\xef\xbb\xbf//; s/^ *(export +)?$(1) *= *//p' .env 2>/dev/null \
	| tail -1 | sed -E "s/ +\#.*//; s/ +$$//; s/^([\"'])(.*)\1$$/\2/")
$(foreach name,TASK DATA CORPUS MODEL PROPOSER BUDGET PROFILE RUN ARGS STACK CPU,$(eval $(name) ?= $$(call dotenv,$(name))))

quoted = '$(subst ','\'',$(1))'
setting = $(if $(2),$(call quoted,$(1)=$(2)))
# BUDGET is dollars, or the name of a file in conf/budget.
BUDGET_KEY = $(if $(wildcard conf/budget/$(BUDGET).yaml),budget,budget.usd)
LIMITS = $(call setting,$(BUDGET_KEY),$(BUDGET)) $(call setting,run,$(RUN)) $(ARGS)
SETUP = $(call setting,profile,$(PROFILE)) $(call setting,task,$(TASK)) $(call setting,data,$(DATA)) \
	$(call setting,corpus,$(CORPUS)) $(call setting,model,$(MODEL)) $(call setting,proposer,$(PROPOSER))

chosen = $(lastword $(2) $(patsubst $(1)=%,%,$(filter $(1)=%,$(ARGS))))

PAPER = $(filter paper,$(call chosen,profile,$(PROFILE)))

# Harbor needs Python 3.12. Where the usual Python is older, terminal tasks get an environment of their own.
run_has = $(shell run=$(call quoted,$(RUN)); run=$${run:-$$(cat runs/LATEST 2>/dev/null)}; \
	grep -ls $(1) "$$run/run.json" "runs/$$run/run.json")
TERMINAL := $(strip $(filter test-terminal,$(MAKECMDGOALS)) $(if $(filter test-heldout,$(MAKECMDGOALS)),$(call run_has,'tasks*.terminal'),\
	$(if $(filter search smoke ablation compare,$(MAKECMDGOALS)),$(filter terminal,$(call chosen,task,$(TASK))) $(if $(RUN),$(call run_has,'tasks*.terminal')))))
VENV := .venv
ifneq ($(TERMINAL),)
ifeq ($(shell $(firstword $(wildcard .venv/bin/python) $(PYTHON)) -c 'import sys; print(sys.version_info < (3, 12))'),True)
VENV := .venv-terminal
override PYTHON = $(or $(shell scripts/find_python),$(error Terminal tasks need Python 3.12 or later: install it, or uv))
endif
endif
BIN := $(VENV)/bin

# Only the extras that this command needs are installed.
MATH = $(filter math,$(call chosen,task,$(TASK)))
HUB = $(PAPER) $(filter paper%,$(call chosen,data,$(DATA)) $(call chosen,corpus,$(CORPUS)))
NEEDS = $(VENV)/.core $(if $(filter sandbox=docker,$(ARGS)),$(VENV)/.docker) $(if $(filter executor=ray,$(ARGS)),$(VENV)/.ray) \
	$(if $(TERMINAL),$(VENV)/.terminal) $(if $(filter data.grader=math,$(ARGS)),$(VENV)/.math) \
	$(if $(MATH),$(VENV)/.math $(if $(strip $(HUB)),$(VENV)/.hub)) \
	$(if $(filter local,$(call chosen,model,local $(MODEL)) $(if $(MATH),$(call chosen,embedder,local))),$(VENV)/.local) \
	$(if $(PAPER)$(findstring claude-code,$(PROPOSER) $(ARGS)),$(VENV)/.claude-code) \
	$(if $(filter codex,$(call chosen,proposer,$(PROPOSER))),$(VENV)/.codex)

# The paper's profile runs in the compose stack, and so does the test of a run that was searched there.
STACKED := $(filter 1,$(or $(STACK),$(CPU),$(if $(if $(filter test-heldout test-ood,$(MAKECMDGOALS)),$(call run_has,sandbox=stack),$(PAPER)),1)))
METAHARNESS = $(if $(STACKED),CPU=$(CPU) scripts/stack,$(BIN)/metaharness)
unless_stacked = $(if $(STACKED),,$(1))
EVERYTHING := $(VENV)/.docker $(VENV)/.ray $(VENV)/.local $(VENV)/.math $(VENV)/.hub $(VENV)/.terminal $(VENV)/.claude-code \
	$(VENV)/.codex $(VENV)/.compare $(VENV)/.dev

.PHONY: help install corpus search test-heldout test-ood report ablation compare reproduce test test-fast test-full test-terminal lint lock doctor up down logs serve \
	smoke bench bench-local bench-throughput
.NOTPARALLEL:

help: ## List these targets
	@sed -nE 's/^([a-z-]+):.*## (.*)/\1|\2/p' Makefile | awk -F'|' '{printf "  make %-17s %s\n", $$1, $$2}'
	@echo 'Variables, here or in .env: TASK DATA CORPUS MODEL PROPOSER BUDGET PROFILE RUN ARGS STACK CPU'

install: $(EVERYTHING) ## Install everything; the command is then .venv/bin/metaharness

search: $(call unless_stacked,$(NEEDS)) ## Start a search, or resume it
	@$(METAHARNESS) search $(SETUP) $(LIMITS)

smoke: $(call unless_stacked,$(NEEDS)) ## Rehearse a search on a few examples, and project its bill and hours
	@$(METAHARNESS) smoke $(SETUP) $(call setting,$(BUDGET_KEY),$(BUDGET)) $(ARGS)

test-ood: $(call unless_stacked,$(VENV)/.core $(VENV)/.hub) ## Score the latest run, or RUN, on nine unseen data sets
	@$(METAHARNESS) test-ood $(LIMITS)

# A report needs no server, so it goes through the stack only where this machine's Python cannot install metaharness.
PYTHON_SERVES = $(or $(wildcard $(VENV)/.core),$(filter True,$(shell $(PYTHON) -c 'import ensurepip, sys; print(sys.version_info >= (3, 11))' 2>/dev/null)))
REPORT_STACKED := $(if $(filter report,$(MAKECMDGOALS)),$(if $(PYTHON_SERVES)$(filter 0,$(STACK)),,1))
report: $(if $(REPORT_STACKED),,$(VENV)/.core) ## Write the report of the latest run, or RUN; ARGS=--watch follows it
	@$(if $(REPORT_STACKED),scripts/stack,$(BIN)/metaharness) report $(call setting,run,$(RUN)) $(filter --watch to=% port=% trace_mb=%,$(ARGS))

ablation: $(call unless_stacked,$(NEEDS)) ## Search under each view of experience, over three seeds
	@$(METAHARNESS) ablation $(SETUP) $(LIMITS)

compare: $(call unless_stacked,$(NEEDS) $(VENV)/.compare) ## Search beside the rival optimisers
	@$(METAHARNESS) compare $(SETUP) $(LIMITS)

reproduce: $(VENV)/.local $(VENV)/.math $(VENV)/.triage ## Run the harnesses in results/ again, and check their scores
	@TRIAGE_MODEL=ibm-granite/granite-4.0-350m $(BIN)/python scripts/reproduce.py $(ARGS)

corpus: $(call unless_stacked,$(VENV)/.math $(if $(strip $(HUB)),$(VENV)/.hub)) ## Build the math corpus CORPUS, or go on with it
	@$(METAHARNESS) corpus $(SETUP) $(ARGS)

test-heldout: $(call unless_stacked,$(VENV)/.core) ## Score the latest run, or RUN, on its test split
	@$(METAHARNESS) test $(LIMITS)

doctor: $(call unless_stacked,$(VENV)/.core) ## Check that this machine, or the stack on it, can run the set-up
	@$(METAHARNESS) doctor $(SETUP) $(ARGS)

up: ## Start the stack's servers that the set-up needs
	@CPU=$(CPU) scripts/stack up $(SETUP) $(ARGS)

down: ## Stop the stack
	@scripts/stack down

logs: ## Follow the stack's logs
	@scripts/stack logs

SERVED = $(or $(filter gpt-oss-%,$(MODEL)),gpt-oss-20b)
serve: $(BIN)/uv ## Serve MODEL, gpt-oss-20b or gpt-oss-120b, with vLLM and without Docker
	@$(BIN)/uv venv -q --allow-existing -p $(BIN)/python .venv-vllm && $(BIN)/uv pip install -q -p .venv-vllm -e '.[vllm]'
	VLLM_SYSTEM_START_DATE=2026-01-01 .venv-vllm/bin/vllm serve openai/$(SERVED) --host 127.0.0.1 \
		--enable-auto-tool-choice --tool-call-parser openai --enable-prompt-tokens-details $(VLLM_ARGS) \
		$(if $(findstring 120b,$(SERVED)),--port 8120 --max-model-len 32768 --gpu-memory-utilization 0.95 \
		--max-num-batched-tokens 1024,--port 8020)

PEER ?= ../shared/bin/model-server
bench: $(if $(wildcard $(PEER)),bench-local) bench-throughput ## Both benchmarks below; the first only if PEER is there

bench-local: $(VENV)/.local $(VENV)/.math ## Time the local model, beside the server that the program PEER starts
	$(BIN)/python scripts/bench_local.py $(call quoted,$(PEER)) $(if $(EXAMPLES),--examples $(EXAMPLES))

bench-throughput: $(VENV)/.dev ## Measure throughput against a scripted server, beside Inspect AI
	@$(BIN)/uv venv -q --allow-existing -p $(BIN)/python .venv-peer && $(BIN)/uv pip install -q --compile-bytecode -p .venv-peer inspect-ai openai
	$(BIN)/python scripts/bench_throughput.py .venv-peer/bin/python $(ARGS)

test-fast: $(VENV)/.math $(VENV)/.dev ## Run the tests of pure logic, in under a minute
	$(BIN)/pytest -n 2 -m fast --ignore tests/tasks/terminal

test: $(EVERYTHING) ## Run the tests, with a slice of each slow suite
	$(BIN)/pytest -n 2 --dist loadgroup -m 'not full' --ignore tests/tasks/terminal
	@$(call with_harbor,MARKS='not full')

test-full: $(EVERYTHING) ## Run the tests, with the slow suites whole
	$(BIN)/pytest -n 2 --dist loadgroup --ignore tests/tasks/terminal
	@$(call with_harbor)

with_harbor = if [ -n "$$CI" ] || { docker info >/dev/null 2>&1 && [ -n "$$(scripts/find_python)" ]; }; \
	then $(MAKE) test-terminal $(1); else echo 'Skipped the terminal tests, which need Docker and Python 3.12.'; fi

test-terminal: $(VENV)/.terminal $(VENV)/.ray $(VENV)/.dev ## Run the tests of the terminal task, on Docker
	$(BIN)/pytest -n 2 --dist loadgroup -m '$(MARKS)' tests/tasks/terminal

lint: $(VENV)/.dev ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: $(VENV)/.core ## Pin the dependencies in constraints.txt again
	$(BIN)/uv pip compile -q pyproject.toml $(patsubst $(VENV)/.%,--extra %,$(EVERYTHING)) --universal --python-version 3.11 \
		--no-annotate --no-header -o constraints.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON=")'
	@echo 'Setting up $(VENV)' >&2
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install -q --disable-pip-version-check uv

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/uv
	@$(BIN)/uv pip install -q -p $(VENV) -c constraints.txt --compile-bytecode -e . # A sandbox cannot store any.
	@touch $@

# pip, unlike uv, follows the machine's own choice of a torch build.
$(VENV)/.torch: constraints.txt | $(BIN)/uv
	@echo 'Installing torch, which can take some minutes' >&2
	@$(BIN)/pip install -q --disable-pip-version-check --no-compile -c constraints.txt torch
	@touch $@

# What the example application needs.
$(VENV)/.triage: examples/triage/requirements.txt $(VENV)/.core
	@$(BIN)/uv pip install -q -p $(VENV) -c constraints.txt -r $<
	@touch $@

$(VENV)/.local: $(VENV)/.torch
$(EVERYTHING): $(VENV)/.%: $(VENV)/.core
	@echo 'Installing the $* extra' >&2
	@$(BIN)/uv pip install -q -p $(VENV) -c constraints.txt -e '.[$*]'
	@touch $@
