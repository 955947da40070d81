import cv2
import numpy as np
import pytest


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """Three clips of a colored disc crossing a soft background, as folders of frames with groundtruth.txt."""
    root, random = tmp_path_factory.mktemp("clips"), np.random.default_rng(0)
    for name, color in {"red": (0, 0, 255), "green": (0, 255, 0), "blue": (255, 0, 0)}.items():
        (root / name).mkdir()
        background = cv2.resize(random.integers(60, 160, (6, 8, 3), np.uint8), (200, 150))
        rows = []
        for step in range(8):
            x, y = 50 + 6 * step, 60 + 2 * step
            cv2.imwrite(
                str(root / name / f"{step:04}.png"), cv2.circle(background.copy(), (x, y), 12, color, -1)
            )
            rows.append(f"{x - 12},{y - 12},25,25\n")
        (root / name / "groundtruth.txt").write_text("".join(rows))
    return root
