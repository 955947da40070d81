"""Installed as `runtime`, which is another name for `siamedge.runtime`. The stubs tell type checkers so."""

from siamedge.runtime_alias import install

install()
