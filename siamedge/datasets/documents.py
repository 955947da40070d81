"""Label files as text, JSON or XML, each with a limit on its size."""

import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

# MOT20's longest truth has about 750,000 rows, and COCO's training labels take about 450 MB.
MAX_TEXT_MB, MAX_XML_MB, MAX_JSON_MB = 64, 256, 2048


def read_text(path: Path, max_mb: int = MAX_TEXT_MB) -> str:
    _check_size(path, max_mb)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it again as UTF-8") from None


def read_lines(path: Path) -> list[str]:
    return read_text(path).splitlines()


def read_json(path: Path) -> Any:
    _check_size(path, MAX_JSON_MB)
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON ({error})") from None


def read_xml(path: Path) -> ElementTree.Element:
    _check_size(path, MAX_XML_MB)
    try:
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:  # the last two are of its encoding
        raise ValueError(f"{path} is not XML ({error})") from None


def _check_size(path: Path, max_mb: int) -> None:
    if (size := path.stat().st_size) > max_mb << 20:
        raise ValueError(f"{path} takes {size >> 20} MB; the limit for such a file is {max_mb} MB")
