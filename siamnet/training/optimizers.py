"""Which parameters learn, by which rule, and how fast at each step."""

from fnmatch import fnmatchcase

import torch
from torch import Tensor, nn

from ..network import SiameseNetwork
from .recipe import Schedule


class Optimizer:
    def __init__(self, network: SiameseNetwork, schedule: Schedule) -> None:
        if schedule.optimizer not in ("adamw", "muon", "sgd") or schedule.decay not in (
            "linear",
            "exponential",
        ):
            raise ValueError(
                "optimizer must be adamw, muon or sgd, and decay linear or exponential; "
                f"received {schedule.optimizer!r} and {schedule.decay!r}"
            )
        self._schedule = schedule
        self._matrices: list[tuple[nn.Parameter, Tensor]] = []
        plain: dict[tuple[float, float], list[Tensor]] = {}
        orthogonal: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in network.named_parameters():
            if any(fnmatchcase(name, pattern) for pattern in schedule.frozen):
                parameter.requires_grad = False
                continue
            share = schedule.backbone_share if name.startswith("backbone.") else 1.0
            kind = (share, schedule.weight_decay * (parameter.ndim > 1))
            if (
                schedule.optimizer == "muon"
                and parameter.shape[2:] == (1, 1)
                and min(parameter.shape[:2]) >= 16
            ):
                # Muon takes matrices: it is given a 1x1 convolution's weights as one, in the same memory.
                self._matrices.append((parameter, parameter.detach()[:, :, 0, 0]))
                orthogonal.setdefault(kind, []).append(self._matrices[-1][1])
            else:
                plain.setdefault(kind, []).append(parameter)

        def groups(kinds: dict[tuple[float, float], list[Tensor]]) -> list[dict]:
            return [
                {"params": members, "share": s, "weight_decay": decay}
                for (s, decay), members in kinds.items()
            ]

        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.SGD(groups(plain), momentum=0.9)
            if schedule.optimizer == "sgd"
            else torch.optim.AdamW(groups(plain), betas=(0.9, 0.99), fused=True)
        ]
        if orthogonal:
            self._parts.append(torch.optim.Muon(groups(orthogonal), adjust_lr_fn="match_rms_adamw"))

    def step(self, progress: float) -> None:
        """Apply the gradients, `progress` of the way through the run."""
        schedule = self._schedule
        falling = max(progress - schedule.warmup, 0) / (1 - schedule.warmup)
        level = (
            1 + (schedule.final_share - 1) * falling
            if schedule.decay == "linear"
            else schedule.final_share**falling
        )
        if progress < schedule.warmup:
            level = progress / schedule.warmup
        for parameter, matrix in self._matrices:
            matrix.grad = None if parameter.grad is None else parameter.grad[:, :, 0, 0]
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = schedule.rate * level * group["share"]
            part.step()

    def state(self) -> list[dict]:
        return [part.state_dict() for part in self._parts]

    def restore(self, state: list[dict]) -> None:
        for part, part_state in zip(self._parts, state, strict=True):
            part.load_state_dict(part_state)
