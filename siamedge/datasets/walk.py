"""Walk folders through links, since splits are often made of them."""

from collections.abc import Iterator
from pathlib import Path

from siamedge.files import real_path
from siamedge.runtime.video.recording import natural_order


def subfolders(folder: Path) -> list[Path]:
    """The folders in a folder, without hidden ones. A link that leads back to a folder above raises ValueError."""
    children = [path for path in folder.iterdir() if path.is_dir() and not _is_hidden(path)]
    for link in filter(Path.is_symlink, children):
        target = real_path(link)
        if any(real_path(place).is_relative_to(target) for place in link.parents):
            raise ValueError(f"{link} links back to {target}, which makes a loop; remove the link")
    return sorted(children, key=natural_order)


def files_under(folder: Path) -> list[Path]:
    """All files under a folder, sorted, without hidden ones. Broken links are among them."""
    return sorted(_files_under(folder))


def _files_under(folder: Path) -> Iterator[Path]:
    yield from (path for path in folder.iterdir() if not path.is_dir() and not _is_hidden(path))
    for child in subfolders(folder):
        yield from _files_under(child)


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name in ("__MACOSX", "__pycache__")


def some(names: list[str], count: int = 5) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:count]) + (f" and {len(names) - count} more" if len(names) > count else "")
