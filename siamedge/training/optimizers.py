"""Which parameters learn, by which rule, and how fast at each step."""

from fnmatch import fnmatchcase

import torch
from torch import Tensor

from siamedge.models.network import SiameseNetwork

from .recipe import Schedule


def make_optimizer(network: SiameseNetwork, schedule: Schedule) -> torch.optim.Optimizer:
    """Build the schedule's optimizer, and freeze the parameters that it names."""
    names = [name for name, _ in network.named_parameters()]
    for pattern in schedule.frozen:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise ValueError(f"`frozen` has {pattern!r}, which matches no parameter, such as {names[0]}")
    kinds: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        if any(fnmatchcase(name, pattern) for pattern in schedule.frozen):
            parameter.requires_grad = False
            continue
        share = schedule.backbone_share if name.startswith("backbone.") else 1.0
        kinds.setdefault((share, schedule.weight_decay * (parameter.ndim > 1)), []).append(parameter)
    groups = [
        {"params": members, "share": share, "weight_decay": decay}
        for (share, decay), members in kinds.items()
    ]
    if schedule.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=0.9)
    return torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)


def set_lr(optimizer: torch.optim.Optimizer, schedule: Schedule, progress: float) -> None:
    """Set each group's learning rate for `progress`, the share of the run that is done."""
    falling = (progress - schedule.warmup) / (1 - schedule.warmup)
    if falling < 0:
        level = progress / schedule.warmup
    elif schedule.decay == "linear":
        level = 1 + (schedule.final_share - 1) * falling
    else:
        level = schedule.final_share**falling
    for group in optimizer.param_groups:
        group["lr"] = schedule.lr * level * group["share"]
