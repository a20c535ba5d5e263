import numpy as np
from data_cli import shardline
from labelled_data import Sample, boxes_of, csv_text, pixel_boxes, put, read, records_in, samples, write_voc


def convert(xml, images, out, count):
    shardline("xml-to-csv", "-i", xml, "-o", out / "labels.csv", "-l", out)
    shardline(
        "generate-tfrecord",
        f"--csv_input={out}/labels.csv",
        "--output_path",
        out / "train.tfrecord",
        "--label_map",
        out / "label_map.pbtxt",
        "--img_path",
        images,
        "--n_splits",
        count,
    )
    return sorted(out.glob("*.tfrecord"))


def test_xml_alone_gives_the_classic_table_and_label_map(tmp_path):
    items = [*samples(4), Sample("img4", 4, [])]
    write_voc(tmp_path, items, "images", "xml")
    shardline(
        "xml-to-csv", "--inputDir", tmp_path / "xml", "--outputFile", tmp_path / "a.csv", "--labelMapDir", tmp_path
    )
    assert (tmp_path / "a.csv").read_text() == csv_text(items)
    assert read(tmp_path / "a.csv").labels == {1: "cat", 2: "dog"}


def test_formulas_stay_text_and_read_back_unchanged(tmp_path):
    labels = ["=1+1", "@x", "-1", "+a", "'=b", "'c"]
    items = [Sample(f"={seed}", seed, [(label, 1, 2, 9, 9)]) for seed, label in enumerate(labels)]
    write_voc(tmp_path, items)
    shardline("xml-to-csv", "-i", tmp_path, "-o", tmp_path / "a.csv")
    cells = (tmp_path / "a.csv").read_text().replace("\n", ",").split(",")
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    assert pixel_boxes(read(tmp_path / "a.csv")) == boxes_of(items)


def test_exactly_n_balanced_files_and_no_stale_ones(tmp_path):
    data = tmp_path / "data"
    out = tmp_path / "out"
    write_voc(data, samples(10))
    assert len(convert(data, data, out, 12)) == 12
    put(out / "train_2024.tfrecord", b"")
    files = convert(data, data, out, 3)
    assert {file.stem: len(records_in([file])) for file in files} == {
        "train_0": 4,
        "train_1": 3,
        "train_2": 3,
        "train_2024": 0,
    }


def test_raccoon_matches_the_classic_scripts_and_model_garden_reads_it(real_data, tmp_path):
    import tensorflow as tf
    from official.vision.dataloaders.tf_example_decoder import TfExampleDecoder

    def boxes(records):
        keys = [f"image/object/bbox/{corner}" for corner in ("ymin", "xmin", "ymax", "xmax")]
        by_name = {}
        for record in records:
            corners = [record[key] for key in keys]
            by_name[record["image/filename"][0]] = sorted(zip(*corners, strict=True))
        return by_name

    files = convert(real_data / "raccoon/test", real_data / "raccoon/test", tmp_path, 3)
    classic = records_in([real_data / "odapi/raccoon_test.record"])
    assert boxes(records_in(files)) == boxes(classic)
    decoded = list(tf.data.TFRecordDataset(list(map(str, files))).map(TfExampleDecoder().decode))
    assert len(decoded) == len(classic) == len(read(real_data / "odapi/raccoon_test.record").examples)
    for example, record in zip(decoded, records_in(files), strict=True):
        assert example["image"].shape == (record["image/height"][0], record["image/width"][0], 3)
        assert np.array_equal(example["groundtruth_boxes"][:, 1], record["image/object/bbox/xmin"])
