"""siamedge label"""

import argparse
import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from siamedge.cli import options

if TYPE_CHECKING:
    from siamedge.labeling.dataset import DatasetWriter
    from siamedge.labeling.labeler import Labeler
    from siamedge.runtime.geometry import Box

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "videos",
        nargs="+",
        type=options.path,
        metavar="VIDEO",
        help="videos, folders of them, or folders of frames",
    )
    parser.add_argument(
        "--box",
        action="append",
        default=[],
        metavar="FRAME:X,Y,W,H",
        help="an object in one frame, counted from 0; repeat it for more (default: pick moving objects)",
    )
    parser.add_argument(
        "--out", type=options.path, required=True, metavar="DATASET", help="the folder to write"
    )
    for name, default, meaning in (
        ("--reach", 100, "frames to track to either side of a box"),
        ("--min-frames", 15, "the shortest stretch to keep"),
        ("--objects", 3, "the most to pick at once"),
    ):
        parser.add_argument(
            name,
            type=options.count(10_000),
            default=default,
            metavar="N",
            help=f"{meaning} (default: {default})",
        )
    options.add_model_option(parser)
    options.add_overwrite_option(parser)
    options.add_set_option(parser)
    options.add_backend_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from tqdm import tqdm

    from siamedge import Tracker, TrackerConfig
    from siamedge.labeling.dataset import INDEX, DatasetWriter, earlier_sequences, files_in_the_way
    from siamedge.labeling.labeler import Labeler, Limits
    from siamedge.labeling.videos import find_videos
    from siamedge.outputs import Outputs
    from siamedge.runtime.video.recording import IMAGE_SUFFIXES, list_files

    out, boxes = arguments.out, [_parse_box(text) for text in arguments.box]
    config = TrackerConfig.parse(arguments.set)
    limits = Limits(arguments.reach, arguments.min_frames, arguments.objects)
    if limits.min_frames > 2 * limits.reach + 1:
        raise ValueError(
            f"no stretch has {limits.min_frames} frames with --reach {limits.reach}; lower --min-frames"
        )
    videos = find_videos(arguments.videos, earlier_sequences(out))
    if boxes and len(videos) > 1:
        raise ValueError(f"--box is for one video; received {len(videos)}")
    if out.is_dir() and any(video.samefile(out) for video in videos.values()):
        raise ValueError(f"{out} holds the frames to label; the contact sheets would join them")
    inputs = [
        file for v in videos.values() for file in (list_files(v, IMAGE_SUFFIXES) if v.is_dir() else [v])
    ]
    outputs, stale = (
        Outputs("label", arguments.videos, inputs, arguments.overwrite),
        files_in_the_way(out, videos),
    )
    outputs.check(out / INDEX, *stale)

    with (
        Tracker(arguments.model, arguments.backend, arguments.threads, config=config) as tracker,
        outputs.filling(out, [str(path.relative_to(out)) for path in stale]) as scratch,
    ):
        labeler, writer = Labeler(tracker, limits), DatasetWriter(scratch)
        for name, path in tqdm(videos.items(), unit=" videos", leave=False, disable=None):
            try:
                _label(name, path, boxes, labeler, writer)
            except ValueError as error:
                problem = str(error) if str(path) in str(error) else f"{path}: {error}"
                if len(videos) == 1 or path in arguments.videos:
                    raise ValueError(problem) from None
                _log.warning("Skipped %s", problem)  # one bad file should not cost a folder's work
                labeler.left_out["videos that cannot be read to their end"] += 1
        left_out = "; ".join(f"{reason}: {count}" for reason, count in labeler.left_out.items()) or "nothing"
        if not writer.sequences:
            advice = "try another frame or a lower --min-frames" if boxes else "give objects with --box"
            raise ValueError(f"nothing was kept, and nothing written ({left_out}); {advice}")
        writer.finish(
            {"boxes": "given" if boxes else "picked", **limits._asdict(), "left_out": labeler.left_out}
        )
    for folder in {path.parent for path in stale}:
        with suppress(OSError):  # it is in use again, or holds the user's own files
            folder.rmdir()

    kept = writer.sequences.values()
    print(
        f"Kept {len(kept)} model-labeled stretches, with {sum(one['frames'] for one in kept)} boxes, from "
        f"{len({one['video'] for one in kept})} of {len(videos)} videos ({labeler.frames_read} frames read)\n"
        f"Left out: {left_out}\n"
        f"Look over {out / 'sheet-*.png'}, and delete the folder of any stretch that is wrong"
    )


def _label(
    name: str, path: Path, boxes: "list[tuple[int, Box]]", labeler: "Labeler", writer: "DatasetWriter"
) -> None:
    from siamedge.runtime.video.recording import Recording, read_frames

    video = Recording(path)
    frames = read_frames(path)
    for number, kept in enumerate(labeler.given(frames, boxes) if boxes else labeler.picked(frames), 1):
        writer.add(f"{name}-{number:03d}", *kept, video)


def _parse_box(text: str) -> "tuple[int, Box]":
    with suppress(ValueError):
        frame, x, y, width, height = re.split(r"\s*[:,]\s*", text.strip())
        if frame.isdecimal() and text.count(":") == 1:
            return int(frame), (float(x), float(y), float(width), float(height))
    received = "..." if re.search("[/=@]", text) else text  # a URL may hold a password
    raise ValueError(f"--box takes FRAME:x,y,w,h, such as 30:120,80,40,60; received {received!r}")
