import errno
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from pycocotools import mask as coco_masks

from siamedge.training.data.sources import Source
from siamedge.training.data.store import Store

BOX, OTHER = [40, 20, 60, 50], [120, 10, 30, 40]
YOLO_BOX = "0 0.35 0.45 0.3 0.5"


def ids(*boxes):
    picture = np.zeros((100, 200), np.uint8)
    for number, (x, y, w, h) in enumerate(boxes, 1):
        picture[y : y + h, x : x + w] = number
    return picture


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """`images/a.png` is white in BOX."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels").mkdir()
    save(tmp_path / "images/a.png", Image.fromarray(ids(BOX) * 255))


def boxes(source):
    return sorted(Store(source).objects["box"].round(2).tolist())


def palette(array):
    image = Image.fromarray(array)
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0] + [224, 224, 192] * 253)
    return image


def with_void(array):
    array[90:] = 255
    return array


@pytest.mark.parametrize(
    "paint",
    [
        lambda array: palette(with_void(array)),
        lambda array: palette(with_void(array)).convert("RGB"),
        lambda array: Image.fromarray(with_void(array)),
        lambda array: Image.fromarray(array * 100),
        lambda array: Image.fromarray(array.astype(np.uint16) * 1000),
        lambda array: palette(array[::2, ::2].copy()),
    ],
)
def test_a_mask_of_two_objects_gives_two(paint):
    save(Path("labels/a.png"), paint(ids(BOX, OTHER)))
    assert boxes(Source("masks", "images", "labels")) == [BOX, OTHER]


def test_a_soft_edge_or_an_alpha_channel_is_one_object():
    soft = np.maximum(ids([39, 19, 62, 52]) * 60, ids(BOX) * 255)
    for image in (Image.fromarray(soft), Image.fromarray(np.dstack([np.full_like(soft, 255)] * 3 + [soft]))):
        save(Path("labels/a.png"), image)
        assert boxes(Source("masks", "images", "labels")) == [BOX]


def test_each_object_of_a_clip_is_a_track():
    save(Path("images/b.png"), Image.fromarray(ids(BOX)))
    for name in "ab":
        save(Path(f"labels/{name}.png"), palette(ids(BOX, OTHER)))
    objects = Store(Source("masks", "images", "labels", clips=True)).objects
    assert (objects["track"].tolist(), objects["box"][:, 2].tolist()) == ([0, 0, 1, 1], [60, 60, 30, 30])


def coco(box=BOX, size=(200, 100), name="a.png", segmentation=None, **settings):
    image = {"id": 1, "file_name": name, "width": size[0], "height": size[1]}
    annotation = {"image_id": 1, "bbox": box, "segmentation": segmentation}
    Path("coco.json").write_text(json.dumps({"images": [image], "annotations": [annotation]}))
    return Source("coco", "images", "coco.json", **settings)


def voc(box=BOX, size=(200, 100)):
    x, y, w, h = box
    Path("images/a.xml").write_text(
        f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size><object><bndbox><xmin>{x + 1}"
        f"</xmin><ymin>{y + 1}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object></annotation>"
    )
    return Source("voc", "images")


@pytest.mark.parametrize("write", [coco, voc])
def test_labels_follow_the_size_that_they_state(write):
    assert boxes(write([20, 10, 30, 25], (100, 50))) == boxes(write(size=(0, 0))) == [BOX]
    with pytest.raises(ValueError, match="1 images of another shape than their labels state"):
        Store(write(size=(100, 200)))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_land_on_an_image_that_exif_turns(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Path("images/a.png").unlink()
    with Image.open(save(Path("images/a.jpg"), Image.fromarray(ids(BOX) * 255), exif=exif)) as image:
        left, top, right, bottom = ImageOps.exif_transpose(image).point(lambda level: level > 127).getbbox()
    upright = [left, top, right - left, bottom - top]
    assert boxes(voc()) == boxes(voc(upright, (100, 200))) == [upright]
    store = Store(coco(name="a.jpg", segmentation=[[40, 20, 100, 20, 100, 70, 40, 70]]))
    assert store.pixels(store.objects["cutout"][0]).mean() > 245


def test_coco_masks_of_every_kind_give_the_same_cutout():
    mask = np.asfortranarray(ids(BOX))
    edges = np.flatnonzero(np.diff(mask.ravel("F"), prepend=0, append=1))
    kinds = [
        [[40, 20, 70, 20, 70, 70, 40, 70], [70, 20, 100, 20, 100, 70, 70, 70]],
        {"size": [100, 200], "counts": coco_masks.encode(mask)["counts"].decode()},
        {"size": [100, 200], "counts": np.diff(edges, prepend=0).tolist()},
    ]
    for kind in kinds:
        store = Store(coco(None, segmentation=kind))
        assert (
            store.objects["box"].tolist() == [BOX] and store.pixels(store.objects["cutout"][0]).min() == 255
        )
    assert Store(coco(segmentation=[[0, 0, 1e9, 0, 5, 5]])).skips == {"broken masks, whose boxes are kept": 1}


@pytest.mark.parametrize("name", ["images\\a.png", "C:\\work\\a.png", "/upload/3/a.png"])
def test_coco_names_from_another_machine(name):
    assert boxes(coco(name=name)) == [BOX]


def test_exclude_is_honored_and_a_mistyped_one_is_refused(clips):
    with pytest.raises(ValueError, match="left out 1 excluded images"):
        Store(coco(exclude=["a.png"]))
    with pytest.raises(ValueError, match=r"names 'gren'.*there is 'green'"):
        Store(Source("video", str(clips), exclude=["gren"]))
    assert boxes(coco(exclude_if_present=["b.png"])) == [BOX]


def yolo(text, **settings):
    Path("labels/a.txt").write_text(text)
    return Source("yolo", "images", "labels", **settings)


@pytest.mark.parametrize(
    "rest",
    ["0.91 7", "0.91 1", "0.91 3.0", "0.3 0.4 2 0 0 0", "0.3 0.4 0.4 0.5", "0.3 0.4 0.9 0.4 0.5 0.8 0.95 12"],
)
def test_yolo_boxes_with_a_confidence_an_id_or_keypoints(rest):
    assert boxes(yolo(f"{YOLO_BOX} {rest}")) == [BOX]


def test_yolo_rows_that_could_be_either_take_a_setting():
    text = f"{YOLO_BOX} 0.3 0.4 0.4 0.5\n" * 2 + f"{YOLO_BOX} 0.9 0.9 0.9 0.1"
    with pytest.raises(ValueError, match="may be outlines, or boxes with keypoints"):
        Store(yolo(text))
    assert boxes(yolo(text, rows="boxes")) == [BOX] * 3


def test_misnamed_yolo_files_are_counted_and_said(caplog):
    caplog.set_level("INFO")
    save(Path("images/b.png"), Image.fromarray(ids()))
    Path("labels/b.png.txt").write_text(YOLO_BOX)
    Store(yolo(YOLO_BOX))
    said = "took 1 objects; left out 1 label files with no image of their name, 1 images with no label file"
    assert said in caplog.text


def test_a_loop_of_links_is_refused():
    for name in "xy":
        Path("images", name).symlink_to(".")
    with pytest.raises(ValueError, match="makes a loop"):
        Store(yolo(YOLO_BOX))


def test_a_full_disk_is_named(monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)
    with pytest.raises(OSError, match=r"the disk that holds .* is full"):
        Store(yolo(YOLO_BOX))
