"""siamedge build"""

import argparse

from siamedge.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_option(parser)
    parser.add_argument(
        "--precision", choices=["fp32", "fp16", "int8"], help="default: fp16, or int8 for a calibrated model"
    )
    parser.add_argument(
        "--calib",
        type=options.path,
        nargs="+",
        default=[],
        metavar="VIDEO_OR_FOLDER",
        help="footage to calibrate INT8 on (default: the ranges that come with the model)",
    )
    parser.add_argument(
        "--correlation",
        choices=["plugin", "native"],
        default="plugin",
        help="our kernel (default; native if that fails), or standard operators for trtexec and DeepStream",
    )
    parser.add_argument(
        "--target", metavar="sm_86", help="build for this architecture with TensorRT-RTX; needs no GPU"
    )
    parser.add_argument(
        "--out", type=options.path, metavar="DIR", help="default: the cache, where trackers look"
    )
    options.add_overwrite_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from siamedge.export.engines import build_engines
    from siamedge.runtime.model import load_model

    build = build_engines(
        load_model(arguments.model),
        arguments.precision,
        arguments.calib,
        arguments.correlation,
        arguments.target,
        arguments.out,
        overwrite=arguments.overwrite,
    )
    print(f"wrote template.engine and search.engine to {build.engines.folder}")
    if build.verification is None:
        print(f"they were built for {arguments.target} with TensorRT-RTX, and were not run")
        return
    print(f"{build.verification.agreement}; {build.verification.frame_ms:.2f} ms a frame")
    if build.fp16_verification is not None:
        verdict = "faster than" if build.beats_fp16 else "no faster than"
        print(
            f"INT8 is {verdict} FP16 on this GPU, which takes {build.fp16_verification.frame_ms:.2f} ms a frame"
        )
    if build.set_aside:
        print("trackers use these INT8 engines only if you name their folder as the model")
