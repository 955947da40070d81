import numpy as np
import pytest

from siamedge.datasets import read_dataset

BOXES = [[10.5, 20, 30, 40], [np.nan] * 4, [-3, 21, 31, 41]]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "groundtruth.txt").write_bytes(text.encode(encoding))
    return read_dataset(tmp_path)[0].boxes


@pytest.mark.parametrize(
    "text",
    [
        "10.5,20,30,40\nnan,nan,nan,nan\n-3,21,31,41",
        "\ufeff10.5\t20\t30\t40\r\n\r\nNaN,NaN,NaN,NaN\r\n-3, 21,\t31  41\r\n\r\n",
        'x,y,width,height\n"10.5","20","30","40",\n,,,\n-3,21,31,41,\n',
        'sep=,\nNote,H,W,Y,X,more\n"far, dim",40,30,20,10.5\ngone,,,,,\nback at 3,41,31,21,-3,x\n',
        "frame;x;y;width;height\n0;10,5;20;30;40\n1;;;;\n2;-3;21;31;41\n",
        "x\ty\tw\th\tnote\n10.5\t20\t30\t40\t\nnan\tnan\tnan\tnan\tgone\n-3\t21\t31\t41\t\n",
        "10,5;20;30;40\n0;0;0;0\n-3;21;31;41\n",
        "# note\n1.05e1 20 30 40\n-1,-1,-1,-1\n-3 21 31 41\n",
        "10.5,20,30,40\n613,731,247,-11\n-3,21,28,21,28,62,-3,62\n",
    ],
)
def test_untidy_files_read_as_clean_ones(tmp_path, text):
    np.testing.assert_array_equal(read(tmp_path, text), BOXES)


@pytest.mark.parametrize(
    "row", ["1,2,3", "1,2,3,4,5", "1,,3,4", "1,2,inf,4", "1,2,3,a", "1,5\t2,5\t3,0\t4,0"]
)
def test_a_bad_row_is_named_by_its_line(tmp_path, row):
    with pytest.raises(ValueError, match=r"groundtruth\.txt, line 3"):
        read(tmp_path, f"1,2,3,4\n\n{row}\n")


@pytest.mark.parametrize("text", ["x1,y1,x2,y2\n1,2,3,4\n", "note,x,y,w,h\n1,5,1,2,3,4\n"])
def test_columns_that_cannot_be_placed_are_refused(tmp_path, text):
    with pytest.raises(ValueError, match=r"groundtruth\.txt, line"):
        read(tmp_path, text)


def test_empty_and_utf16_files_are_named(tmp_path):
    with pytest.raises(ValueError, match="is empty"):
        read(tmp_path, "\n")
    with pytest.raises(ValueError, match="not UTF-8"):
        read(tmp_path, "1,2,3,4\n", "utf-16")
