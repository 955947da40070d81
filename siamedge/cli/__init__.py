"""Parse the command line, run one command, and turn bad input into one line and an exit status."""

import argparse
import importlib
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

COMMANDS = {
    "track": "follow targets through a video, a folder of frames, a camera or a stream",
    "demo": "track a bundled clip and write it as a video",
    "build": "build TensorRT engines",
    "calibrate": "make an INT8 model from your own footage",
    "export": "turn a checkpoint into a model folder of ONNX graphs",
    "train": "train or fine-tune a network",
    "eval": "score a model, or result files, on a data set",
    "bench": "time every backend on this machine",
    "doctor": "check this machine's GPU, libraries and video support",
}

EXTRA_THAT_INSTALLS = {
    **dict.fromkeys(["cv2", "onnxruntime", "openvino"], "cpu"),
    **dict.fromkeys(["tensorrt", "cuda"], "gpu"),
    **dict.fromkeys(["torch", "safetensors", "huggingface_hub", "tomli", "pydantic"], "train"),
    **dict.fromkeys(["matplotlib", "shapely"], "eval"),
}


_MAY_HOLD_PASSWORD = re.compile(r"\S*(:\S|[@=])\S*")  # argparse repeats the words that it refuses
_CREDENTIALS = re.compile(r"(?<=:/)(/?)[^\s/]*:\S*@")  # in a URL that an error quotes from a file


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = _MAY_HOLD_PASSWORD.sub("...", message)
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Only the named command's module is imported, which keeps `--help` quick."""
    parser = _Parser(prog="siamedge", description="A fast Siamese object tracker for robots and drones.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command_parser = commands.add_parser(name, help=summary, description=summary)
        if name in words[:1]:
            command = importlib.import_module(f"siamedge.cli.commands.{name}")
            command.add_arguments(command_parser)
            command_parser.set_defaults(run=command.run)
    return parser.parse_args(words, argparse.Namespace(words=list(words)))


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(sys.argv[1:] if argv is None else argv)
    try:
        return arguments.run(arguments) or 0
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python flushes the stream once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except ModuleNotFoundError as error:
        extra = EXTRA_THAT_INSTALLS.get((error.name or "").partition(".")[0])
        if extra is None:
            raise
        problem = f'{error.name} is not installed. In the siamedge checkout, run: pip install ".[{extra}]"'
    except ImportError as error:
        if not re.search("libGL|libgthread|libglib|libxcb", str(error)):
            raise
        problem = (
            f"OpenCV cannot load ({error}). Run: sudo apt install libgl1 libglib2.0-0; or, on a server, "
            "pip uninstall opencv-python, then install the cpu-headless or gpu-headless extra"
        )
    except (ValueError, OSError, RuntimeError) as error:
        problem = _CREDENTIALS.sub(r"\1...@", " ".join(str(error).split()))
    print(f"siamedge {arguments.command}: {problem}", file=sys.stderr)
    return 1
