"""The training loop: one process or many, CPU or GPU, resumable at any moment."""

import hashlib
import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean

import cv2
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, default_collate
from tqdm import tqdm

from siamedge import Tracker
from siamedge.datasets import Sequence, read_dataset, single_targets
from siamedge.files import contents_digest
from siamedge.models.checkpoint import BUNDLED_CHECKPOINT, load_checkpoint
from siamedge.models.families import build_network
from siamedge.models.network import SiameseNetwork

from .data.pairs import Pair, PairMaker
from .data.pool import ObjectPool
from .distillation import Distillation
from .optimizers import make_optimizer, set_lr
from .processes import joined_processes, one_process_a_machine_first
from .recipe import Recipe
from .run_folder import BEST, RunFolder
from .validation import TorchBackend, tracking_score

_log = logging.getLogger(__name__)
_UNTRAINED = ("imagenet", "random")
_SAVE_EVERY_S = 60
_MAX_GRADIENT_NORM = 5.0


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    losses: list[float] = field(default_factory=list)  # since the last row of the history
    history: list[dict] = field(default_factory=list)  # pairs, minutes, loss and score at each validation
    best_score: float | None = None


class _Batches(Dataset):
    """Each pair's seed follows from its place in the run, so resuming and adding workers change nothing."""

    def __init__(self, maker: PairMaker, recipe: Recipe, rank: int, processes: int) -> None:
        self._maker, self._recipe, self._rank, self._processes = maker, recipe, rank, processes

    def __getitem__(self, step: int) -> Pair:
        cv2.setNumThreads(0)  # crops are too small to share between threads
        first = (self._recipe.seed << 40) + (step * self._processes + self._rank) * self._recipe.batch
        return default_collate([self._maker.make(first + index) for index in range(self._recipe.batch)])


def train(recipe: Recipe, out: Path, workers: int | None = None, overwrite: bool = False) -> Progress:
    """Train into `out`, or go on from where a run there stopped. Under torchrun, every process calls this.

    With `overwrite`, a run there that cannot go on is replaced.
    """
    if not recipe.sources:
        raise ValueError("the recipe has no sources; name a video set with --data, or add [[sources]]")
    with joined_processes() as (rank, processes, device), _own_global_state(recipe.seed):
        leader = rank == 0
        start = _starting_checkpoint(recipe)
        folder = RunFolder(out, {**asdict(recipe), "processes": processes}, filter(None, [start]), overwrite)
        validation = single_targets([one for path in recipe.validation for one in read_dataset(Path(path))])
        network = _starting_network(recipe).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimizer, progress = make_optimizer(network, recipe.schedule), Progress()
        with one_process_a_machine_first():
            pool = ObjectPool(recipe.sources)
        folder.compare(_ingredients(pool, validation, start))
        if saved := folder.saved:
            network.load_state_dict(saved["network"])
            optimizer.load_state_dict(saved["optimizer"])
            progress = Progress(**saved["progress"])
        if leader:
            skipped = ", ".join(f"{count} {what}" for what, count in pool.skips.items()) or "nothing"
            _log.info("%d objects; skipped %s", len(pool), skipped)

        step_pairs = recipe.batch * processes
        steps = math.ceil(recipe.pairs / step_pairs)
        milestones = {
            math.ceil(steps * part / recipe.validations) for part in range(1, recipe.validations + 1)
        }
        batches = _Batches(PairMaker(pool, network.crop_spec, recipe.augment), recipe, rank, processes)
        if workers is None:
            cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
            workers = min(cores - 1, 16) if device.type == "cuda" else cores // 4
        loader = DataLoader(batches, None, sampler=range(progress.step, steps), num_workers=workers)

        def validate() -> None:
            score = (
                tracking_score(network.eval(), validation, recipe.validation_frames) if validation else None
            )
            _log.info(_record(network, progress, progress.step * step_pairs, score, folder))

        def save() -> None:
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            folder.save_state(network, {"progress": asdict(progress), **state})

        if leader and progress.history:
            if validation and progress.best_score is None:  # the first release's scores are of one pass
                best = load_checkpoint(out / BEST).to(device)
                progress.best_score = tracking_score(best, validation, recipe.validation_frames)
            if progress.step >= steps:
                _log.info("the run in %s has already finished; there is nothing left to train", out)
            folder.save_history(progress.history)
            save()
        if leader and not progress.history:
            if validation:
                tracking_score(network.eval(), validation, 2)  # a bad clip is named now, not hours in
            if not saved:
                folder.clear()
            save()  # marks the folder as this run's
            if validation and recipe.start not in _UNTRAINED and not progress.step:
                validate()  # fine-tuning has to beat the weights that it starts from
        _set_training(network)
        distillation = None
        if recipe.distilled:
            teacher = _starting_network(replace(recipe, network={}))
            distillation = Distillation(teacher.to(device), network, recipe.distilled)
        model = nn.parallel.DistributedDataParallel(network) if processes > 1 else network
        bar = tqdm(
            total=steps * step_pairs,
            initial=progress.step * step_pairs,
            unit=" pairs",
            disable=not leader,
            mininterval=1,
            smoothing=0.05,
        )
        started, saved_at = time.monotonic() - progress.seconds, time.monotonic()
        for batch in loader:
            progress.step += 1
            set_lr(optimizer, recipe.schedule, progress.step / steps)
            loss = _learn(model, network, optimizer, [part.to(device) for part in batch], distillation)
            if not leader:
                continue
            progress.losses.append(loss)
            progress.seconds = time.monotonic() - started
            bar.set_postfix_str(f"loss {fmean(progress.losses[-100:]):.3f}", refresh=False)
            bar.update(step_pairs)
            if progress.step in milestones:
                validate()
                _set_training(network)
            if progress.step in milestones or time.monotonic() - saved_at > _SAVE_EVERY_S:
                save()
                saved_at = time.monotonic()
        bar.close()
        return progress


@contextmanager
def _own_global_state(seed: int) -> Iterator[None]:
    """Seed torch, and put back its generator and OpenCV's thread count, which `_Batches` changes, afterward."""
    threads = cv2.getNumThreads()
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        cv2.setNumThreads(threads)


def _learn(
    model: nn.Module,
    network: SiameseNetwork,
    optimizer: torch.optim.Optimizer,
    batch: list[Tensor],
    distillation: Distillation | None,
) -> float:
    templates, images, corners, present = batch
    # bfloat16 has float32's range, so the loss needs no scaling. On a CPU it is slower than float32.
    mixed = images.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
    with torch.autocast(images.device.type, torch.bfloat16, mixed):
        maps = model(templates, images)
    loss = network.loss(maps.float(), corners, present)
    if distillation:
        loss = loss + distillation.loss(templates, images)
    network.zero_grad()
    loss.backward()
    if not nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM).isfinite():
        raise RuntimeError("training diverged: the gradients are not finite. Lower the recipe's `lr`")
    optimizer.step()
    return loss.item()


def _record(
    network: SiameseNetwork, progress: Progress, pairs: int, score: float | None, folder: RunFolder
) -> str:
    """Add a row to the history. With nothing to validate on, the newest weights count as the best."""
    if score is None or progress.best_score is None or score > progress.best_score:
        folder.save_best(network)
        progress.best_score = score
    loss, progress.losses = fmean(progress.losses) if progress.losses else None, []
    progress.history.append({"pairs": pairs, "minutes": progress.seconds / 60, "loss": loss, "score": score})
    folder.save_history(progress.history)
    figures = {"loss": loss, "validation score": score}
    return f"{pairs} pairs: " + ", ".join(f"{name} {x:.3f}" for name, x in figures.items() if x is not None)


def _starting_checkpoint(recipe: Recipe) -> Path | None:
    if recipe.start in _UNTRAINED:
        return None
    return BUNDLED_CHECKPOINT if recipe.start == "bundled" else Path(recipe.start)


def _ingredients(pool: ObjectPool, validation: list[Sequence], start: Path | None) -> dict[str, str]:
    """Digests of what a recipe only names. They go by content, so that data may be moved or decoded again."""
    truth = hashlib.sha256(b"".join(sequence.boxes.tobytes() for sequence in validation)).hexdigest()
    footage = contents_digest(path for sequence in validation for path in sequence.footage_files)
    return {
        "training data": contents_digest(pool.files),
        "validation data": truth + footage,
        "starting weights": contents_digest(filter(None, [start])),
    }


def _starting_network(recipe: Recipe) -> SiameseNetwork:
    if (start := _starting_checkpoint(recipe)) is None:
        network = build_network(recipe.family, recipe.network)
        if recipe.start == "imagenet":
            network.load_imagenet()
    else:
        network = load_checkpoint(start)
        if recipe.network:
            network = _rebuilt(network, recipe.network)
    if recipe.family not in (Recipe.family, network.family):
        raise ValueError(f"the recipe's `family` is {recipe.family}, but {recipe.start} is {network.family}")
    network.settings = {**network.settings, **recipe.tracking}
    Tracker(backend=TorchBackend(network.eval()))  # a bad setting is refused now, not after the training
    return network


def _rebuilt(source: SiameseNetwork, options: dict) -> SiameseNetwork:
    """A network with some other options, which starts from every tensor of `source` that still fits."""
    network = build_network(source.family, {**source.options, **options})
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    fitting = {
        name: tensor for name, tensor in source.state_dict().items() if shapes.get(name) == tensor.shape
    }
    network.load_state_dict(fitting, strict=False)
    return network


def _set_training(network: SiameseNetwork) -> None:
    """Frozen batch norms keep their statistics too."""
    network.train()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d) and not module.weight.requires_grad:
            module.eval()
