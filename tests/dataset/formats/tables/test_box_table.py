import pytest
from labelled_data import Sample, boxes_of, csv_text, pixel_boxes, put, read, samples, write_images

from shardline.core.errors import InputError

ITEMS = [Sample(f"img{i}", i, [("cão", 4.5, 6, 1100 + i, 20)], (1280, 32)) for i in range(3)]
CLEAN = csv_text(ITEMS)
HEADER, _, ROWS = CLEAN.partition("\n")


@pytest.fixture
def data(tmp_path):
    write_images(tmp_path, ITEMS)
    return tmp_path


VARIANTS = {
    "semicolons": CLEAN.replace(",", ";").replace("4.5", "4,5").replace("\n", "\r\n").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r").encode("mac_roman"),
    "title and empty rows": f"sep=,\nMy labels,,\n\n{HEADER.upper()}\n,,,,,,,\n{ROWS}\n\nExported on Monday\n",
    "index column": "".join(f"{i or ''}, {line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "other headings": f"Image,Image Width,Image Height,Label,x_min,y_min,x_max,y_max\n{ROWS}",
    "thousands": CLEAN.replace(",", ";").replace("1280", "1.280").replace(";11", ";1.1").replace("4.5", "4,5"),
    "units and totals": f"{HEADER}\n,px,px,,px,px,px,px\n{ROWS}Total,3840,96,,13.5,18,3303,60\n",
    "joined": CLEAN.replace("img2", f"{HEADER}\nimg2"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_tables_as_spreadsheets_save_them(data, variant):
    put(data / "labels.csv", VARIANTS[variant])
    assert pixel_boxes(read(data)) == boxes_of(ITEMS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ROWS.replace("cão", "1"), "no header row"),
        (CLEAN.replace("ymax", "bottom"), "no column ymax"),
        (CLEAN.replace("height", "xmin"), "two xmin columns"),
        (CLEAN.replace("4.5", "4,5"), "9 cells"),
        (CLEAN.replace("cão", '"cão', 1), "line 2 is not valid CSV"),
        (CLEAN.replace("4.5", "#REF!"), "xmin is '#REF!'"),
        (CLEAN.replace("img1.jpg", ""), "line 3 has no file name"),
        (CLEAN + ROWS.replace("1280", "640"), "line 2 and later rows give this image different sizes"),
        (CLEAN.replace("cão", ""), "class is missing"),
    ],
)
def test_unclear_tables_are_refused_with_the_cause(data, content, cause):
    with pytest.raises(InputError, match=cause):
        read(put(data / "labels.csv", content))


def test_a_damaged_table_beside_a_sound_one_is_not_passed_over(data):
    put(data / "train_labels.csv", CLEAN)
    put(data / "test_labels.csv", "")
    with pytest.raises(InputError, match=r"test_labels\.csv: the table has no header"):
        read(data)


def test_tables_that_disagree_are_refused(data):
    put(data / "first.csv", CLEAN)
    put(data / "second.csv", CLEAN.replace("4.5", "9"))
    with pytest.raises(InputError, match=r"first\.csv and second\.csv give it different boxes"):
        read(data)


def test_the_user_names_the_class_column_and_no_finding_is_no_class(tmp_path):
    items = samples()
    write_images(tmp_path, items)
    rows = [f"{item.stem},R7,{','.join(map(str, item.boxes[0]))}\n" for item in items[1:]]
    header = "image_id,reader,finding,x_min,y_min,x_max,y_max\n"
    put(tmp_path / "train.csv", header + "img0,R7,No finding,,,,\n" + "".join(rows))
    with pytest.raises(InputError, match=r"data\.class_column"):
        read(tmp_path)
    assert pixel_boxes(read(tmp_path, class_column="finding")) == boxes_of(items) | {"img0": []}
