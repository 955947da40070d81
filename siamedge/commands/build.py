"""siamedge build"""

import argparse

from siamedge import options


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
        help="our kernel (default), or standard operators for trtexec and DeepStream",
    )
    parser.add_argument(
        "--target", metavar="sm_86", help="build for this architecture with TensorRT-RTX; needs no GPU"
    )
    parser.add_argument(
        "--out", type=options.path, metavar="DIR", help="default: the cache, where trackers look"
    )


def run(arguments: argparse.Namespace) -> None:
    from export.engines import build_engines
    from runtime.model import load_model

    engines, proof, fp16_proof = build_engines(
        load_model(arguments.model),
        arguments.precision,
        arguments.calib,
        arguments.correlation,
        arguments.target,
        arguments.out,
        announce=lambda step: print(step, flush=True),
    )
    print(f"wrote template.engine and search.engine to {engines.folder}")
    if proof is None:
        print(f"they were built for {arguments.target} with TensorRT-RTX, and were not run")
        return
    print(f"{proof.agreement}; {proof.frame_ms:.2f} ms a frame")
    if fp16_proof is not None:
        faster = proof.frame_ms < 0.95 * fp16_proof.frame_ms  # any less is within the timing's noise
        verdict = "faster than" if faster else "no faster than"
        print(f"INT8 is {verdict} FP16 on this GPU, which takes {fp16_proof.frame_ms:.2f} ms a frame")
