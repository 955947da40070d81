"""Show the log. Only the command line sets logging up; the library just writes to the `siamedge` loggers."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), sys.stderr)


@contextmanager
def log_to_stderr(verbose: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("siamedge"), _AboveProgressBars()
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
