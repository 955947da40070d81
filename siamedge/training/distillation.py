"""Feature distillation, by which a changed network soon recovers what its starting checkpoint knew."""

from fnmatch import fnmatchcase

import torch
from torch import Tensor, nn

from siamedge.models.network import SiameseNetwork

_WEIGHT = 8.0  # beside the network's own loss


class Distillation:
    """Compares the outputs of a student's modules with those of a teacher's modules of the same names."""

    def __init__(self, teacher: SiameseNetwork, student: SiameseNetwork, patterns: list[str]) -> None:
        self._teacher = teacher.eval()
        self._names = [
            name for name, _ in teacher.named_modules() if any(fnmatchcase(name, p) for p in patterns)
        ]
        if not self._names:
            raise ValueError(f"`distilled` has {patterns}, which match no module of the starting checkpoint")
        self._taught: list[Tensor] = []
        self._learned: list[Tensor] = []
        self._record(teacher, self._taught)
        self._record(student, self._learned)

    def loss(self, templates: Tensor, images: Tensor) -> Tensor:
        """The mean share of variance left unexplained. Call it after the student has seen the same batch."""
        with torch.no_grad():
            self._teacher(templates, images)
        errors = [
            nn.functional.mse_loss(learned.float(), taught) / taught[:4].var()
            for learned, taught in zip(self._learned, self._taught, strict=True)
        ]
        self._learned.clear()
        self._taught.clear()
        return _WEIGHT * torch.stack(errors).mean()

    def _record(self, network: nn.Module, outputs: list[Tensor]) -> None:
        def keep(_: nn.Module, __: object, output: Tensor) -> None:
            if network.training or network is self._teacher:  # not while the student is being validated
                outputs.append(output)

        for name in self._names:
            network.get_submodule(name).register_forward_hook(keep)
