"""siamedge demo"""

import argparse
from pathlib import Path

from siamedge.cli import options

from .track import summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_option(parser)
    parser.add_argument(
        "--video",
        type=options.video,
        default=Path("out/demo.mp4"),
        metavar="MP4",
        help="default: out/demo.mp4",
    )
    options.add_overwrite_option(parser)
    options.add_set_option(parser)
    options.add_backend_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from siamedge import MultiTracker, TrackerConfig
    from siamedge.cli.video.tracking import track_source
    from siamedge.cli.video.writers import check_outputs
    from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
    from siamedge.outputs import Outputs
    from siamedge.runtime.model import load_model
    from siamedge.runtime.video import open_source

    config = TrackerConfig.parse(arguments.set)
    outputs = Outputs("demo", [], [DEMO_CLIP, *load_model(arguments.model).paths], arguments.overwrite)
    check_outputs(None, arguments.video, outputs)
    with (
        MultiTracker(arguments.model, arguments.backend, arguments.threads, config=config) as tracker,
        open_source(DEMO_CLIP) as source,
    ):
        stats = track_source(tracker, source, [DEMO_BOX], video=arguments.video, outputs=outputs)
        print(summary(stats, tracker.backend))
    if arguments.video:
        print(f"Wrote {arguments.video}")
    return 130 if stats.interrupted else 0
