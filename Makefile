# `make demo` and `make test` set up .venv themselves. Override the platform with EXTRA=cpu, gpu or jetson.
PYTHON ?= python3
BIN = .venv/bin
PIP = $(BIN)/python -m pip --quiet --disable-pip-version-check

# The gpu extra needs a driver for CUDA 13. WSL keeps nvidia-smi in a folder that is not on every PATH.
DRIVER_CUDA := $(shell PATH="$$PATH:/usr/lib/wsl/lib"; nvidia-smi 2>/dev/null | \
	sed -n 's/.*CUDA[A-Z ]* Version *: *\([0-9][0-9]*\).*/\1/p' | head -n 1)
EXTRA ?= $(shell if [ -e /etc/nv_tegra_release ]; then echo jetson; \
	elif [ 0$(DRIVER_CUDA) -ge 13 ]; then echo gpu; else echo cpu; fi)

# OpenCV's wheel with windows loads only beside a desktop's libraries. Force a choice with HEADLESS=yes or no.
HEADLESS ?= $(shell $(PYTHON) -c 'import ctypes, sys; sys.platform == "linux" and \
	[*map(ctypes.CDLL, ["libGL.so.1", "libgthread-2.0.so.0", "libxcb.so.1"])]' 2>/dev/null && echo no || echo yes)
PLATFORM := $(EXTRA)$(if $(filter cpu-yes gpu-yes,$(EXTRA)-$(HEADLESS)),-headless)
OTHER_OPENCV = opencv-python$(if $(filter %-headless,$(PLATFORM)),,-headless)

.PHONY: demo test test-jetson lint links

demo: .venv/$(PLATFORM).installed
ifneq ($(EXTRA),cpu)
	$(BIN)/siamedge build || echo "No engines were built, so the demo runs without them. See: $(BIN)/siamedge doctor"
else ifeq ($(filter 11 12,$(DRIVER_CUDA)),$(or $(DRIVER_CUDA),none))
	@echo "The NVIDIA driver is for CUDA $(DRIVER_CUDA), so the demo runs on the CPU. See docs/engines.md to use the GPU."
endif
	$(BIN)/siamedge demo

test: .venv/dev.installed links
	$(BIN)/python -m pytest -q

test-jetson: .venv/dev.installed
	$(BIN)/python -m pytest -v -s tests/jetson/on_emulated_orin.py

lint: .venv/dev.installed links
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Type checkers and editors run no import hooks, so links show them the layout of an installed wheel.
links: .venv/dev.installed
	@for name in benchmarks calib export runtime; do ln -sfn ../$$name siamedge/$$name; done
	@mkdir -p .venv/links && ln -sfn ../../siamedge .venv/links/siamedge && ln -sfn ../../alias .venv/links/runtime
	@for site in .venv/lib/*/site-packages; do echo "$(CURDIR)/.venv/links" > $$site/siamedge-links.pth; done

# The platforms' ONNX Runtime builds overwrite each other, so a change of platform starts from an empty venv.
# JetPack's OpenCV and TensorRT are system packages.
.venv/$(EXTRA).created:
	$(PYTHON) -m venv $(if $(wildcard .venv/*.created),--clear) \
		$(if $(filter jetson,$(EXTRA)),--system-site-packages) .venv
	touch $@

# So do OpenCV's two wheels.
.venv/$(PLATFORM).installed: .venv/$(EXTRA).created setup.cfg
	rm -f .venv/*.installed
	$(if $(filter jetson,$(EXTRA)),,$(PIP) --quiet uninstall --yes $(OTHER_OPENCV))
	$(PIP) install --editable ".[$(PLATFORM)]"
	touch $@

.venv/dev.installed: .venv/$(PLATFORM).installed
	$(PIP) install --editable ".[$(PLATFORM),train,eval,dev]"
	sh tests/gpu_support/install_bindings.sh $(BIN)/python
	sh tests/ros_support/install.sh $(BIN)/python
	touch $@
