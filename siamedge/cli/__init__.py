"""Parse the command line, run one command, and turn bad input into one line and an exit status."""

import argparse
import importlib
import os
import re
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from siamedge import __version__

from .logs import showing_log, silence_opencv

COMMANDS = {
    "track": "follow targets through a video, a folder of frames, a camera or a stream",
    "demo": "track a bundled clip and write it as a video",
    "build": "build TensorRT engines",
    "calibrate": "make an INT8 model from your own footage",
    "export": "turn a checkpoint into a model folder of ONNX graphs",
    "label": "turn raw video into a model-labeled data set",
    "train": "train or fine-tune a network",
    "eval": "score a model, or result files, on a data set",
    "bench": "time every backend on this machine",
    "doctor": "check this machine's GPU, libraries and video support",
}

EXTRA_THAT_INSTALLS = {
    **dict.fromkeys(["cv2", "onnxruntime", "openvino"], "cpu"),
    **dict.fromkeys(["tensorrt", "cuda"], "gpu"),
    **dict.fromkeys(["torch", "safetensors", "huggingface_hub", "tomli", "pydantic"], "train"),
    **dict.fromkeys(["PIL", "pycocotools"], "train"),
    **dict.fromkeys(["matplotlib", "shapely"], "eval"),
}


# argparse repeats the words that it refuses. An option's name is kept, and its value if that is a number.
_MAY_HOLD_PASSWORD = re.compile(r"(?<!\S)(?!--[\w-]+=[\d.,]+(?!\S))(--[\w-]+(?==))?\S*(:\S|[@=])\S*")
_NEGATIVE_BOX = re.compile(r"-\.?\d.*[,;]")
_CREDENTIALS = re.compile(r"(?<=:/)(/?)[^\s/]*:\S*@")  # in a URL that an error quotes from a file


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = _MAY_HOLD_PASSWORD.sub(lambda word: f"{word[1]}=..." if word[1] else "...", message)
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Only the named command's module is imported, which keeps `--help` quick."""
    parser = _Parser(prog="siamedge", description="A fast Siamese object tracker for robots and drones.")
    parser.add_argument("--version", action="version", version=f"siamedge {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command_parser = commands.add_parser(name, help=summary, description=summary)
        if name == next((word for word in words if not word.startswith("-")), None):
            command = importlib.import_module(f"siamedge.cli.commands.{name}")
            command.add_arguments(command_parser)
            command_parser.set_defaults(run=command.run)
    for each in (parser, *commands.choices.values()):
        each.add_argument(
            "--verbose",
            action="store_true",
            default=argparse.SUPPRESS,
            help="show tracebacks and TensorRT's log",
        )
    # Without the space, argparse takes -20,100,40,40 for an option.
    spaced = [f" {word}" if _NEGATIVE_BOX.match(word) else word for word in words]
    return parser.parse_args(spaced, argparse.Namespace(words=list(words), verbose=False))


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(sys.argv[1:] if argv is None else argv)
    silence_opencv()
    # Other commands keep standard output for their results.
    narrates = arguments.command in ("build", "train") and not getattr(arguments, "json", False)
    try:
        with showing_log(arguments.verbose, sys.stdout if narrates else sys.stderr):
            return arguments.run(arguments) or 0
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python flushes the stream once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (ImportError, ValueError, OSError, RuntimeError) as error:
        problem = _import_advice(error) if isinstance(error, ImportError) else " ".join(str(error).split())
        if problem is None:
            raise
        details = traceback.format_exc() if arguments.verbose else ""
        print(
            _CREDENTIALS.sub(r"\1...@", f"{details}siamedge {arguments.command}: {problem}"), file=sys.stderr
        )
        return 1


def _import_advice(error: ImportError) -> str | None:
    extra = EXTRA_THAT_INSTALLS.get((error.name or "").partition(".")[0])
    if extra and isinstance(error, ModuleNotFoundError):
        return f'{error.name} is not installed. In the siamedge checkout, run: pip install ".[{extra}]"'
    if re.search("libGL|libgthread|libglib|libxcb", str(error)):
        return (
            f"OpenCV cannot load ({error}). Run: sudo apt install libgl1 libglib2.0-0; or, on a server, "
            "pip uninstall opencv-python, then install the cpu-headless or gpu-headless extra"
        )
    return None
