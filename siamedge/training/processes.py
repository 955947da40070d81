"""The processes of a run: their devices, their order and their memory."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed


@contextmanager
def joined_processes() -> Iterator[tuple[int, int, torch.device]]:
    """This process's rank, the number of processes, and its device, from torchrun's variables."""
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield 0, 1, device
        return
    # The others wait while one process decodes the data or validates.
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=12))
    try:
        yield distributed.get_rank(), distributed.get_world_size(), device
    finally:
        distributed.destroy_process_group()


@contextmanager
def one_process_a_machine_first() -> Iterator[None]:
    follows = distributed.is_initialized() and int(os.environ.get("LOCAL_RANK", 0)) > 0
    if follows:
        distributed.barrier()
    yield
    if distributed.is_initialized() and not follows:
        distributed.barrier()


def keep_freed_memory() -> None:
    """Make glibc keep freed memory, for the whole process. Faulting it in again takes a quarter of a step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)
