"""siamedge demo"""

import argparse
from pathlib import Path

from .. import options
from .track import summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_option(parser)
    parser.add_argument(
        "--video",
        type=options.path,
        default=Path("out/demo.mp4"),
        metavar="MP4",
        help="default: out/demo.mp4",
    )
    options.add_backend_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from benchmarks.clip import DEMO_BOX, DEMO_CLIP
    from runtime import MultiTracker
    from runtime.video import open_source
    from runtime.video.outputs import check_outputs
    from runtime.video.tracking import track_source

    check_outputs(None, arguments.video, [DEMO_CLIP])
    with (
        MultiTracker(arguments.model, backend=arguments.backend, threads=arguments.threads) as tracker,
        open_source(DEMO_CLIP) as source,
    ):
        tally = track_source(tracker, source, [DEMO_BOX], video=arguments.video)
        print(summary(tally, tracker.backend))
    print(f"Wrote {arguments.video}")
    return 130 if tally.interrupted else 0
