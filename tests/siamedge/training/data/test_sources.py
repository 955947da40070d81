import json

import cv2
import numpy as np
import pytest

from siamedge.training.data.sources import Source
from siamedge.training.data.store import Store

BOX = (40, 20, 60, 50)
OUTLINE = [40.5, 20.5, 99.4, 20.5, 99.4, 69.4, 40.5, 69.4]


@pytest.fixture
def root(tmp_path):
    """`good` and `other` are pictures of 200x100; `broken` is not a picture."""
    for folder in ("JPEGImages", "Annotations", "labels"):
        (tmp_path / "set" / folder).mkdir(parents=True)
    images = tmp_path / "set" / "JPEGImages"
    for name in ("good", "other"):
        cv2.imwrite(str(images / f"{name}.jpg"), np.full((100, 200, 3), 99, np.uint8))
    (images / "broken.jpg").write_bytes(b"not a picture")
    return tmp_path / "set"


def voc(root):
    corners = "<object><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    for name, box in {"good": (41, 21, 100, 70), "other": (9, 9, 3, "x"), "broken": (1, 1, 9, 9)}.items():
        (root / "Annotations" / f"{name}.xml").write_text(f"<annotation>{corners.format(*box)}</annotation>")
    return Source("voc", str(root))


def coco(root):
    images = [{"id": id, "file_name": f"{name}.jpg"} for id, name in enumerate(("good", "other", "broken"))]
    annotations = [
        {"image_id": "0", "iscrowd": "0", "bbox": BOX, "segmentation": [OUTLINE]},
        {"image_id": 0, "bbox": (0, 0, 50, 50), "iscrowd": 1},
        {"image_id": 1, "bbox": (613, 731, 247, -11)},
        {"image_id": 2, "bbox": BOX},
    ]
    (root / "index.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return Source("coco", str(root / "JPEGImages"), str(root / "index.json"))


def yolo(root, row="0 0.35 0.45 0.3 0.5\n"):
    for name, text in {"good": row, "other": "0 0.5 0.5 0 0", "broken": row}.items():
        (root / "labels" / f"{name}.txt").write_bytes(text.encode())
    return Source("yolo", str(root / "JPEGImages"), str(root / "labels"))


def untidy_yolo(root):
    return yolo(root, "\ufeff\r\n0\t0.35  0.45 0.3 0.5 0.97\r\n\r\n")


def outlined_yolo(root):
    return yolo(root, "0 " + " ".join(map(str, np.divide(OUTLINE, (200, 100) * 4))))


def masks(root):
    mask = np.zeros((100, 200), np.uint8)
    cv2.imwrite(str(root / "labels" / "other.png"), mask)
    mask[20:70, 40:100] = mask[80:90, 150:160] = 255
    for name in ("good", "broken"):
        cv2.imwrite(str(root / "labels" / f"{name}.png"), mask)
    return Source("masks", str(root / "JPEGImages"), str(root / "labels"))


@pytest.mark.parametrize("write", [voc, coco, yolo, untidy_yolo, outlined_yolo, masks])
def test_every_format_gives_the_same_box_and_counts_what_it_skips(root, write):
    store = Store(write(root))
    np.testing.assert_allclose(store.objects["box"], [BOX], atol=1e-3)
    own = {coco: {"crowds": 1}, masks: {"lesser regions of binary masks": 1}}.get(write, {})
    assert store.skips == {"unreadable images": 1, "empty or broken boxes": 1, **own}
    assert (store.pixels(store.objects["cutout"][0]).size > 0) == (write in (coco, outlined_yolo, masks))


def test_changed_labels_are_read_again(root):
    Store(yolo(root))
    assert Store(yolo(root, "0 0.5 0.5 0.5 0.5")).objects["box"].tolist() == [[50, 25, 100, 50]]


def test_a_source_with_nothing_usable_is_refused(root):
    with pytest.raises(ValueError, match="no usable yolo labels"):
        Store(yolo(root, "0 70 45 60 50"))  # pixels, where shares of the image belong


def test_video_frames_keep_their_target_and_their_track(clips):
    store = Store(Source("video", str(clips), frames_per_clip=4, exclude=["green"]))
    assert store.objects["track"].tolist() == [0] * 4 + [1] * 4
    for row in store.objects:
        x, y, w, h = row["box"].astype(int)
        ys, xs = np.nonzero(store.pixels(row["image"]).max(2) == 255)
        assert (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1) == (x, y, x + w, y + h)


def test_clips_added_by_links_are_noticed(clips, tmp_path):
    (tmp_path / "split").mkdir()
    for count, name in enumerate(("red", "green"), 1):
        (tmp_path / "split" / name).symlink_to(clips / name)
        assert len(Store(Source("video", str(tmp_path / "split"))).objects) == 8 * count


def test_a_picture_too_small_to_track_in_is_skipped(root):
    source = yolo(root)
    cv2.imwrite(str(root / "JPEGImages" / "strip.png"), np.zeros((7, 200, 3), np.uint8))
    (root / "labels" / "strip.txt").write_text("0 0.5 0.5 0.3 0.9\n")
    assert Store(source).skips["images of a size or depth that cannot be tracked"] == 1


def test_reid_crops_make_a_track_for_each_identity_with_the_person_cut_out(tmp_path):
    crop = np.full((128, 64, 3), 90, np.uint8)
    crop[10:122, 18:46] = 30, 30, 220
    (tmp_path / "people").mkdir()
    for name in ("0002_c1s1_01", "0002_c2s1_07", "0007_c1s1_01", "0007_c3s2_02", "0007_c4s1_01"):
        cv2.imwrite(str(tmp_path / "people" / f"{name}.png"), crop)
    (tmp_path / "people" / "0009_c1s1_01.jpg").write_bytes(b"not a picture")
    store = Store(Source("reid", str(tmp_path / "people")))
    assert store.objects["track"].tolist() == [0, 0, 1, 1, 1] and store.skips["unreadable images"] == 1
    for row in store.objects:
        height, width = store.pixels(row["image"]).shape[:2]
        np.testing.assert_allclose(row["box"] / ((width / 64, height / 128) * 2), (18, 10, 28, 112), atol=5)
        assert store.pixels(row["cutout"]).size
