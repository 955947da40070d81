# `make demo` and `make test` set up .venv themselves. Override the platform with EXTRA=cpu, gpu or jetson.
PYTHON ?= python3
EXTRA ?= $(shell if [ -e /etc/nv_tegra_release ]; then echo jetson; \
	elif nvidia-smi -L >/dev/null 2>&1; then echo gpu; else echo cpu; fi)
BIN = .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint

demo: .venv/$(EXTRA).installed
ifneq ($(EXTRA),cpu)
	$(BIN)/siamedge build
endif
	$(BIN)/siamedge demo

test: .venv/dev.installed
	$(BIN)/python -m pytest -q

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The platforms' ONNX Runtime builds overwrite each other, so a change of platform starts from an empty venv.
# JetPack's OpenCV and TensorRT are system packages.
.venv/$(EXTRA).created:
	$(PYTHON) -m venv $(if $(wildcard .venv/*.created),--clear) \
		$(if $(filter jetson,$(EXTRA)),--system-site-packages) .venv
	touch $@

.venv/$(EXTRA).installed: .venv/$(EXTRA).created setup.cfg
	$(INSTALL) --editable ".[$(EXTRA)]"
	touch $@

.venv/dev.installed: .venv/$(EXTRA).created setup.cfg
	$(INSTALL) --editable ".[$(EXTRA),train,eval,dev]"
	sh tests/gpu_support/install_bindings.sh $(BIN)/python
	touch $@ .venv/$(EXTRA).installed
