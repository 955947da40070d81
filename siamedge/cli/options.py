"""Options that several commands share."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

# Repeated from siamedge.runtime.backends, so that --help need not import NumPy and OpenCV.
BACKENDS = ("auto", "tensorrt", "onnxruntime", "onnxruntime-cuda", "openvino", "openvino-bf16")


def path(text: str) -> Path:
    if ":" in text or "=" in text:  # only then is it worth importing OpenCV
        from siamedge.runtime.video.live import check_local

        try:
            check_local(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises on a name such as ~draft.csv)


def video(text: str) -> Path | None:
    """A video to write, or None for /dev/null, whose name implies no format."""
    return None if text == os.devnull else path(text)


def count(largest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or not 1 <= int(text) <= largest:
            raise argparse.ArgumentTypeError(
                f"expected a whole number from 1 to {largest}; received {text!r}"
            )
        return int(text)

    return parse


def add_model_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=path, metavar="DIR", help="default: the bundled model")


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="also replace files that this command did not write from this input, or that were changed since",
    )


def add_set_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="override one of the model's tracking settings; may be repeated",
    )


def add_backend_options(parser: argparse.ArgumentParser, auto: str = "the fastest present") -> None:
    parser.add_argument("--backend", choices=BACKENDS, default="auto", help=f"default: auto, {auto}")
    parser.add_argument("--threads", type=count(256), default=1, metavar="N", help="CPU threads (default: 1)")
