"""`siamedge calibrate`."""

import argparse
import shlex

from siamedge.cli import options
from siamedge.cli.table import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        type=options.path,
        metavar="VIDEO_OR_FOLDER",
        help="videos, frame folders or data sets, labeled or not; or the ranges.json of an earlier "
        "calibration (default: the bundled model's ranges)",
    )
    options.add_model_option(parser)
    parser.add_argument(
        "--out", type=options.path, required=True, metavar="DIR", help="the model folder to write"
    )
    options.add_overwrite_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from siamedge.calib import calibrate
    from siamedge.runtime.model import load_model

    result = calibrate(load_model(arguments.model), arguments.sources, arguments.out, arguments.overwrite)
    for branch, share in result.int8_shares.items():
        print(f"{branch}.onnx: {share:.1%} of convolution multiply-adds are INT8")
        if layers := result.float_layers[branch]:
            print_table(["left in float", "output error if INT8"], layers.items(), digits=5)
        print()
    print(f"INT8 beside FP32: {result.agreement}")
    print(f"Wrote {arguments.out}. For a GPU, next: siamedge build --model {shlex.quote(str(arguments.out))}")
