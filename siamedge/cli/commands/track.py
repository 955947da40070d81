"""siamedge track"""

import argparse
import re
import sys
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from siamedge.cli import options

if TYPE_CHECKING:
    from siamedge.cli.video.tracking import TrackStats
    from siamedge.runtime.geometry import Box


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        nargs="*",
        metavar="SOURCE",
        help="a video, a folder of images, a camera index, an RTSP URL or a quoted GStreamer pipeline",
    )
    parser.add_argument(
        "--box",
        nargs="+",
        action="append",
        default=[],
        metavar="X,Y,W,H",
        help="each target in the first frame, in pixels (default: click or draw one in a window)",
    )
    options.add_model_option(parser)
    parser.add_argument("--out", type=options.path, metavar="CSV", help="default: standard output")
    parser.add_argument(
        "--video", type=options.video, metavar="MP4", help="write the frames with their boxes"
    )
    parser.add_argument("--show", action="store_true", help="watch in a window")
    options.add_overwrite_option(parser)
    options.add_set_option(parser)
    options.add_backend_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from siamedge import MultiTracker, TrackerConfig
    from siamedge.cli.video.tracking import track_source
    from siamedge.cli.video.viewer import has_display
    from siamedge.cli.video.writers import check_outputs
    from siamedge.outputs import Outputs
    from siamedge.runtime.model import load_model
    from siamedge.runtime.video import open_source

    if not arguments.source and arguments.box and len(arguments.box[-1]) > 1:
        arguments.source = [arguments.box[-1].pop()]  # it came last, and --box took it
    if len(arguments.source) != 1:
        raise ValueError(f"expected one SOURCE, in quotes if it has spaces; received {len(arguments.source)}")
    boxes = [box for words in arguments.box for box in _parse_boxes(words)]
    config = TrackerConfig.parse(arguments.set)
    csv = None if str(arguments.out) == "-" else arguments.out
    model_files = load_model(arguments.model).paths

    with open_source(arguments.source[0]) as source:
        made_from: list[str | Path] = [source.path or arguments.source[0]]
        if _may_be_one_wildcard(arguments):
            made_from += [repr(boxes), "after --video"]
        outputs = Outputs("track", made_from, [*source.files, *model_files], arguments.overwrite)
        check_outputs(csv, arguments.video, outputs)
        if (arguments.show or not boxes) and not has_display():
            remedy = "leave out --show" if boxes else "give the target as --box x,y,w,h"
            raise ValueError(f"there is no display, or this OpenCV cannot open windows; {remedy}")
        with MultiTracker(arguments.model, arguments.backend, arguments.threads, config=config) as tracker:
            stats = track_source(
                tracker, source, boxes, csv or sys.stdout, arguments.video, arguments.show, outputs
            )
            print(summary(stats, tracker.backend), file=sys.stderr)
    return 130 if stats.interrupted else 0


def _may_be_one_wildcard(arguments: argparse.Namespace) -> bool:
    """`--video clips/*.mp4` makes the first clip the output, even if an earlier run made it from the second.

    In that order, then, only the very same command may replace it.
    """
    return any(
        word == arguments.source[0] and Path(before) == arguments.video
        for before, word in pairwise(arguments.words)
    )


def summary(stats: "TrackStats", backend: str) -> str:
    if stats.frames < 2:
        return f"Tracked no frame after the first, on {backend}"
    return (
        f"Tracked {stats.frames} frames on {backend}: {(stats.frames - 1) / stats.update_seconds:.0f} FPS, "
        f"or {stats.frames / stats.seconds:.0f} FPS with reading and writing"
    )


def _parse_boxes(words: list[str]) -> "list[Box]":
    """One box in each word, or one box in all of them, as the shell splits 10, 20, 30, 40."""
    fields = [re.split(r"\s*[,;]\s*|\s+", word.strip("()[], ")) for word in words]
    if all(len(part) != 4 for part in fields):
        fields = [[field for part in fields for field in part if field]]
    try:
        return [(float(x), float(y), float(width), float(height)) for x, y, width, height in fields]
    except ValueError:
        # --box also takes the words after it, and those of a URL or a pipeline may hold a password.
        received = " ".join("..." if re.search("[:=@]", word) else word for word in words)
        raise ValueError(f"a box is four numbers, x,y,w,h; received {received!r}") from None
