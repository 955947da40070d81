"""Make `runtime` and its submodules other names for `siamedge.runtime` and its own, so each class exists once."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType


class _Alias(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname.startswith("runtime.") and find_spec(f"siamedge.{fullname}"):
            return ModuleSpec(fullname, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(f"siamedge.{module.__name__}")


def install() -> None:
    """Called by `import runtime`, and by nothing else."""
    sys.modules["runtime"] = import_module("siamedge.runtime")
    sys.meta_path.insert(0, _Alias())
