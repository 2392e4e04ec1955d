# `make demo` and `make test` each set up .venv if it is missing.
PYTHON ?= python3
VENV ?= .venv
# The release that the tests and the benchmarks ran on.
TORCH ?= torch==2.13.0
READY := $(VENV)/.ready
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test gpu install lint

demo: $(READY)
	$(VENV)/bin/paec demo
	$(VENV)/bin/paec prepare paec-demo/store paec-demo/held-out.en -o paec-demo/fairseq >paec-demo/fairseq.sh
	@cat paec-demo/fairseq.sh
	sh -c "$$(cat paec-demo/fairseq.sh) --knn-report paec-demo/fairseq.jsonl" >paec-demo/fairseq.log
	@head -n 1 paec-demo/fairseq.jsonl
	@grep -E '^[SD]-' paec-demo/fairseq.log | tail -n 6
	@grep '^D-' paec-demo/fairseq.log | sort -t- -k2,2n | cut -f3 >paec-demo/fairseq.de
	$(VENV)/bin/sacrebleu paec-demo/held-out.de -i paec-demo/fairseq.de -m bleu chrf -f text -w 2
	$(VENV)/bin/esm demo

test: lint
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest -n 2 --dist loadfile $(PYTEST_ARGS)

# In the active environment, whose PyTorch must have CUDA. It downloads nothing.
gpu:
	PAEC_TEST_DEVICE=cuda OMP_NUM_THREADS=1 $(PYTHON) -m pytest -n 4 tests/*/test_devices.py
	PYTHONPATH=.:tests/support:$$PYTHONPATH $(PYTHON) benchmarks/gpu.py

lint: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

install: $(READY)

# fairseq pins an omegaconf whose metadata pip 24.1 and later refuse.
$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 11) and "fairseq needs Python 3.11: run make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet pip==23.2.1 wheel
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check $(TORCH)
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -e '.[fairseq,sensors,serve,ray,dev]'
	-sh .ci/spacy-models $(VENV)
	touch $@
