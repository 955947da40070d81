"""The folder of a training run: whether the run there may go on, and the writing of its files."""

import hashlib
import io
import json
import logging
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from siamedge.files import file_digest
from siamedge.models.checkpoint import serialize
from siamedge.models.network import SiameseNetwork
from siamedge.outputs import Outputs
from siamedge.runtime.config import migrate

from .disk import naming_full_disk
from .recipe import to_recipe

BEST, LAST, STATE, HISTORY = "best.safetensors", "last.safetensors", "resume.pt", "history.json"
_SAVE_SECONDS = 60  # the longest that one save is taken to last
_log = logging.getLogger(__name__)


class RunFolder:
    """A run's files. `saved` is the state to resume, or None. A mismatch raises ValueError unless `overwrite`."""

    def __init__(self, path: Path, settings: dict[str, Any], inputs: Iterable[Path], overwrite: bool) -> None:
        self.path, self._overwrite = path, overwrite
        self._run = json.dumps(settings, sort_keys=True)
        self._outputs = Outputs("train", [self._run], inputs, overwrite)
        self._ingredients: dict[str, str] = {}
        self.saved = self._read_state()
        if self.saved:
            self._adopt_files(self.saved)
        self._outputs.check(*(path / name for name in (HISTORY, BEST, LAST, STATE)))
        if self.saved is None and ((path / BEST).exists() or (path / LAST).exists()):
            self._give_up(f"{path} holds a checkpoint that training would replace")
        if self.saved and self.saved["progress"]["history"] and not self._outputs.wrote(path / BEST):
            self._give_up(f"{path / BEST} is missing or changed, so the run there cannot go on")

    def compare(self, ingredients: dict[str, str]) -> None:
        """Take digests of what the run learns from, by name. A saved run goes on only if they are its own."""
        self._ingredients = ingredients
        if self.saved and "ingredients" not in self.saved:
            _log.info("%s is from an earlier release; its data is taken to be unchanged", self.path)
        then = (self.saved or {}).get("ingredients", ingredients)
        if changed := [name for name, digest in ingredients.items() if then.get(name) != digest]:
            self._give_up(f"the {' and the '.join(changed)} changed after the run in {self.path} began")

    def clear(self) -> None:
        for name in (STATE, BEST, LAST, HISTORY):
            self._outputs.remove(self.path / name)

    def save_best(self, network: SiameseNetwork) -> None:
        self._write(BEST, serialize(network))

    def save_history(self, history: list[dict]) -> None:
        self._write(HISTORY, json.dumps(history, indent=1).encode())

    def save_state(self, network: SiameseNetwork, state: dict[str, Any]) -> None:
        last = serialize(network)
        files = {
            name: file_digest(self.path / name) for name in (BEST, HISTORY) if (self.path / name).is_file()
        }
        files[LAST] = hashlib.sha256(last).hexdigest()
        packed = io.BytesIO()  # torch's own error on a full disk does not say so
        torch.save({"run": self._run, "ingredients": self._ingredients, "files": files, **state}, packed)
        self._write(STATE, packed.getvalue())
        self._write(LAST, last)

    def _write(self, name: str, content: bytes) -> None:
        with naming_full_disk(self.path), self._outputs.writing(self.path / name) as scratch:
            scratch.write_bytes(content)

    def _give_up(self, reason: str) -> None:
        if not self._overwrite:
            raise ValueError(f"{reason}; name another folder, or pass --overwrite to train anew in this one")
        self.saved = None

    def _read_state(self) -> dict | None:
        if not (self.path / STATE).exists():
            return None
        try:
            saved = torch.load(self.path / STATE, "cpu", weights_only=True)
            table, now = json.loads(saved["run"]), json.loads(self._run)
            processes = table.pop("processes")
            # An upgrade may add keys, which the run had at their defaults, and kinds of pair, which it may take up.
            table["augment"] = now["augment"] | migrate(table["augment"])
            then = asdict(to_recipe(table, STATE)) | {"processes": processes}
        except (EOFError, UnpicklingError, RuntimeError, LookupError, TypeError, ValueError):
            self._give_up(
                f'{self.path / STATE} is damaged or not ours (start = "{self.path / LAST}" in a recipe goes on '
                "from the last weights)"
            )
            return None
        if changed := [key for key in now if then.get(key) != now[key]]:
            self._give_up(f"{self.path} holds a run with other settings ({', '.join(changed)})")
            return None
        return saved

    def _adopt_files(self, saved: dict) -> None:
        """A run that was copied to another machine has lost its files' marks, but its state vouches for them."""
        state = self.path / STATE
        self._outputs.adopt(state)
        for path in filter(Path.is_file, (self.path / name for name in (BEST, LAST, HISTORY))):
            if "files" in saved:
                is_ours = saved["files"].get(path.name) == file_digest(path)
            else:  # the state of an earlier release has only its age to go by
                is_ours = path.stat().st_mtime <= state.stat().st_mtime + _SAVE_SECONDS
            if is_ours:
                self._outputs.adopt(path)
