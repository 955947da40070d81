"""Show the log. Only the command line sets logging up; the library just writes to the `siamedge` loggers."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO


class _AboveProgressBars(logging.Handler):
    def __init__(self, progress: TextIO) -> None:
        super().__init__()
        self._progress = progress

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), self._progress if record.levelno == logging.INFO else sys.stderr)


@contextmanager
def showing_log(verbose: bool, progress: TextIO) -> Iterator[None]:
    """Write INFO records to `progress`, and the others to standard error. DEBUG needs `verbose`."""
    logger, handler = logging.getLogger("siamedge"), _AboveProgressBars(progress)
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


def silence_opencv() -> None:
    """Silence OpenCV and FFmpeg, which quote URLs with passwords, unless their own variables are set."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT") == "SILENT" and (cv2 := sys.modules.get("cv2")):
        getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # it has read the variable already
