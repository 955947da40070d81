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
    "row", ["1,2,3", "1,2,3,4,5", "1,,3,4", "1,2,inf,4", "1,2,3,a", "#REF!,2,3,4", "1,5\t2,5\t3,0\t4,0"]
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


@pytest.mark.parametrize(
    "text",
    [
        ",x,y,w,h\n0,10.5,20,30,40\n1,,,,\n2,-3,21,31,41\n",
        "10.5\t20\t30\t40\n\t\t\t\n-3\t21\t31\t41\n",
        ",0,1,2,3\n0,10.5,20,30,40\n1,,,,\n2,-3,21,31,41\n",
        "Flight 7\n\nLeft (px);Top (px);Width (px);Height (px)\n10,5;20;30;40\nNA;NA;NA;NA\n\u22123;21;31;41\n",
        "x\ty\tw\th\n10,5\t20\t30\t40\nnan\tnan\tnan\tnan\n-3\t21\t31\t41\n",
        "frame,time,id,found,score,x,y,w,h\n0,0,0,1,1,10.5,20,30,40\n1,0,0,0,0,5,5,5,5\n2,0,0,1,1,-3,21,31,41\n",
    ],
)
def test_tables_from_other_programs_read_as_clean_ones(tmp_path, text):
    np.testing.assert_array_equal(read(tmp_path, text), BOXES)


@pytest.mark.parametrize("text", ["1.338;500;30;40", "1,338;500;30;40", "1.338\t5\t3\t4", '"1,338",5,3,4'])
def test_a_mark_that_may_group_thousands_is_refused(tmp_path, text):
    with pytest.raises(ValueError, match=r"line 1: 1.338 may be a decimal or 1338"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("1.338;500,5;30;40", 1338),
        ("1.338,5;500;30;40", 1338.5),
        ('"1,338.5",500,30,40', 1338.5),
        ("1.338;500.000;30.000;40.000", 1.338),
        ("1.338,500,30,40", 1.338),
        ("1\u00a0338;500;30;40", 1338),
    ],
)
def test_other_numbers_show_which_mark_is_the_decimal_one(tmp_path, text, x):
    assert read(tmp_path, text)[0, 0] == x


def test_a_table_of_several_targets_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"line 3: .* several targets"):
        read(tmp_path, "frame,id,x,y,w,h\n0,0,1,2,3,4\n0,1,1,2,3,4\n")


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "groundtruth.txt").open("wb") as file:
        file.truncate(65 << 20)
    with pytest.raises(ValueError, match="limit for such a file is 64 MB"):
        read_dataset(tmp_path)
