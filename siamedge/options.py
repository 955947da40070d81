"""Options that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path

BACKENDS = ("auto", "tensorrt", "onnxruntime", "onnxruntime-cuda", "openvino", "openvino-bf16")


def path(text: str) -> Path:
    return Path(text).expanduser()


def count(largest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or not 1 <= int(text) <= largest:
            raise argparse.ArgumentTypeError(
                f"expected a whole number from 1 to {largest}; received {text!r}"
            )
        return int(text)

    return parse


def add_backend_options(parser: argparse.ArgumentParser, auto: str = "the fastest present") -> None:
    parser.add_argument("--backend", choices=BACKENDS, default="auto", help=f"default: auto, {auto}")
    parser.add_argument("--threads", type=count(256), default=1, metavar="N", help="CPU threads (default: 1)")
