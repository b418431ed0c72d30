"""What the columns of a table of nodes mean, and labels by every way in."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from dgl_gsl.cli import main
from dgl_gsl.data import Dataset, Tables, load
from dgl_gsl.data.sheets.loading import load_tables
from dgl_gsl.errors import DataError
from dgl_gsl.tasks import Regression

EXAMPLE = Path(__file__).parents[2] / "datasets" / "example"
NAN = float("nan")
RNG = np.random.default_rng(0)
VIEWS = RNG.lognormal(7, 2, 200).astype(int)
VECTORS = RNG.normal(size=(4, 30)).round(3)
AB = list("abab")


def saved(columns, separator=",", **roles):
    pd.DataFrame(columns).to_csv("nodes.csv", index_label="id", sep=separator)
    return Tables("nodes.csv").with_columns(roles)


def read(columns, **roles):
    """Notices are checked as `data.notices`."""
    return load_tables(saved(columns, **roles))


def classes_of(data):
    return [data.class_names[label] if label >= 0 else None for label in data.labels.tolist()]


def tags_of(data):
    return [
        None if row.isnan().all() else [data.class_names[i] for i in row.nonzero().flatten()]
        for row in data.labels
    ]


def parts_of(split):
    return [mask.nonzero().flatten().tolist() for mask in vars(split).values()]


@pytest.mark.parametrize("marker", ["NA", "-1"])
def test_the_example_as_r_and_numpy_write_it(marker):
    nodes = pd.read_csv(EXAMPLE / "nodes.csv", dtype=str).fillna(marker)
    nodes.to_csv("nodes.csv", index=False)
    data, clean = load_tables(Tables("nodes.csv", EXAMPLE / "edges.csv")), load(EXAMPLE)
    assert len(data.notices) == (marker == "-1")  # which in age_days could be a number
    assert (data.fingerprint(), data.class_names) == (clean.fingerprint(), ("bot", "person"))


@pytest.mark.parametrize(
    "marker", ["NA", "NaN", "None", "null", r"\N", "?", "n/a", "<NA>", "#N/A", "-1.0", "-999"]
)
def test_a_marker_is_an_empty_cell_in_every_role(marker):
    def columns(gap):
        return {
            "label": ["bot", "person", gap, "bot", gap],
            "split": ["train", "train", gap, "test", gap],
            "age": ["30", gap, "41.5", "7", "9"],
            "topic": ["news", gap, "news", gap, "art"],
            "joined": ["2020-01-01", "2021-05-06", gap, "2020-02-03", ""],
        }

    data = read(columns(marker))
    assert classes_of(data) == ["bot", "person", None, "bot", None]
    assert data.fingerprint() == read(columns("")).fingerprint()
    assert classes_of(Dataset.from_arrays(labels=columns(marker)["label"])) == classes_of(data)
    assert classes_of(read({"label": ["0", "1", "2", marker]})) == ["0", "1", "2", None]


@pytest.mark.parametrize(
    "labels",
    [
        ["NA", "EU", "APAC"],
        ["NA", "DE", "FR"],
        ["-1", "1", "0"],
        ["unknown", "1", "2"],
        ["unknown", "bot", "person"],
        ["None", "Mild", "Severe"],
        ["none", "racism", "sexism"],
        ["-", "+", "0"],
        ["999", "0", "1"],
    ],
)
def test_a_marker_that_may_be_a_class_is_asked_about(labels):
    marker, columns = labels[0], {"label": labels * 2}
    with pytest.raises(DataError, match=f"--columns missing={marker} or --columns real={marker}"):
        read(columns)
    assert classes_of(read(columns, missing=marker)) == [None, *labels[1:]] * 2
    assert classes_of(read(columns, real=marker)) == labels * 2


def test_the_advice_on_a_second_marker_keeps_the_first():
    columns = {"label": ["a", "b", "unknown", "missing"]}
    with pytest.raises(DataError, match="missing=missing,unknown"):
        read(columns, missing="missing")
    assert classes_of(read(columns, missing="missing,unknown")) == ["a", "b", None, None]


def test_markers_in_arrays():
    with pytest.raises(DataError, match=r"'unknown' may be a class.*--task classes"):
        Dataset.from_arrays(labels=["a", "b", "unknown"])
    with pytest.raises(DataError, match="If -1 is one of them, add --task classes"):
        Dataset.from_arrays(labels=[1, -1, 1])
    assert classes_of(Dataset.from_arrays(labels=[1, -1, 1], task="classes")) == ["1", "-1", "1"]
    assert classes_of(Dataset.from_arrays(labels=[0, 1, -1, -100])) == ["0", "1", None, None]


def test_a_code_for_a_missing_number_is_told_from_a_negative_number():
    columns = {"label": AB, "age": [30, -1, 50, 40], "sign": [1, -1, 0, 1], "t": [-1, -5, 3, -999]}
    data = read(columns)
    assert data.features.T.tolist() == [
        *([30, 40, 50, 40], [0, 1, 0, 0]),
        [1, -1, 0, 1],
        *([-1, -5, 3, -1], [0, 0, 0, 1]),
    ]
    assert [notice.split()[-1] for notice in data.notices] == ["real=age:-1", "real=t:-999"]
    data = read(columns, real="age:-1,t:-999", missing="sign:0")
    assert data.features[:, :3].T.tolist() == [[30, -1, 50, 40], [1, -1, 1, 1], [0, 0, 1, 0]]
    assert data.notices == ()


VECTOR_FORMS = {
    "list": lambda row: str(row.tolist()),
    "bare": lambda row: ",".join(map(str, row)),
    "spaced": lambda row: " ".join(map(str, row)),
    "numpy": str,
    "numpy's repr": repr,
    "numpy's scalars": lambda row: str(list(row)),
    "semicolons": lambda row: ";".join(map(str, row)),
    "decimal commas": lambda row: "; ".join(map(str, row)).replace(".", ","),
    "nested": lambda row: str([row.tolist()]),
}


@pytest.mark.parametrize("form", VECTOR_FORMS.values(), ids=VECTOR_FORMS)
def test_vectors_as_text(form):
    data = read({"label": AB, "feat": list(map(form, VECTORS))})
    assert torch.equal(data.features, torch.tensor(VECTORS, dtype=torch.float32))
    assert data.notices == ()


@pytest.mark.parametrize("form", [list, np.array, torch.tensor, "parquet"])
def test_vectors_as_lists(form):
    vectors = np.arange(4.0 * 1200).reshape(4, -1)  # numpy would not print them whole
    nodes = pd.DataFrame({"id": list("wxyz"), "label": AB, "feat": list(vectors)})
    if form == "parquet":
        nodes.to_parquet(nodes := "nodes.parquet")
    else:
        nodes["feat"] = pd.Series([form(row) for row in vectors], dtype=object)
    assert load_tables(Tables(nodes)).features.tolist() == vectors.tolist()


def test_a_missing_vector_is_filled_and_marked():
    data = read({"label": AB, "feat": ["1,2,3", "NA", "3,4,5", "2,nan,4"]})
    assert data.features.tolist() == [[1, 2, 3, 0], [2, 3, 4, 1], [3, 4, 5, 0], [2, 3, 4, 1]]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("[0.1 0.2 ... 0.9]", r"line 5, column 'feat'.*cut short with '\.\.\.'.*tolist"),
        ("[0.1 0.2]", "line 5.*has 2 numbers, and the others 3"),
        ("[0.1 oops 0.3]", "line 5.*'oops', which is no number"),
    ],
)
def test_a_damaged_vector_is_refused(last, message):
    with pytest.raises(DataError, match=message):
        read({"label": AB, "feat": ["[0.5 1.  2. ]"] * 3 + [last]})


def test_what_only_looks_like_vectors():
    columns = {
        "label": AB,
        "phone": [f"555 123 456{i}" for i in range(4)],
        "phone 2": [f"01 23 45 67 8{i}" for i in range(4)],
        "price": ["1,5", "2,25", "3,5", "4,0"],
        "words": ["[1, 5]", "[2]", "[3, 4, 9]", "[7, 8, 1, 2]"],
    }
    data = read(columns)
    assert data.features.T.tolist() == [[1.5, 2.25, 3.5, 4]]
    assert list(data.texts) == ["phone", "phone 2", "words"]


@pytest.mark.parametrize(
    ("headers", "no", "yes"),
    [
        (("train_mask", "val_mask", "test_mask"), False, True),
        (("is_train", "is_valid", "is_test"), 0, 1),
        (("Train", "Validation", "Test"), "NA", "TRUE"),
        (("mask_train", "mask_dev", "mask_test"), "", 1.0),
    ],
)
def test_masks_are_the_split(headers, no, yes):
    masks = ([yes, yes, no, no], [no, no, yes, no], [no, no, no, yes])
    data = read({"label": AB, **dict(zip(headers, masks, strict=True))})
    assert [parts_of(split) for split in data.splits] == [[[0, 1], [2], [3]]]
    assert (data.features, data.notices) == (None, ())


def test_several_splits_and_other_headers():
    expected = [[[0, 1], [], [2, 3]], [[2, 3], [], [0, 1]]]
    first, second = ["train", "train", "test", "test"], ["test", "test", "train", "train"]
    pairs = ["[1, 0]", "[1, 0]", "[0, 1]", "[0, 1]"]
    for columns in (
        {"fold 2": first, "fold 10": second},
        {"train_mask": pairs, "test_mask": pairs[::-1]},
    ):
        data = read({"label": AB, **columns})
        assert (list(map(parts_of, data.splits)), data.features) == (expected, None)


def test_a_doubtful_split_is_asked_about():
    columns = {"label": AB, "is_train": [1, 1, 0, 0]}
    with pytest.raises(DataError, match="split=is_train or --columns categorical=is_train"):
        read(columns)
    assert parts_of(read(columns, split="is_train").splits[0]) == [[0, 1], [], [2, 3]]
    assert read(columns, categorical="is_train").splits == ()
    assert read({"label": AB, "valid": [1, 1, 0, 0]}).features.T.tolist() == [[1, 1, 0, 0]]
    both = {"label": AB, "split": ["train"] * 3 + ["test"], "train_mask": [1, 1, 0, 0]}
    with pytest.raises(DataError, match=r"different splits.*split=split or.*split=train_mask"):
        read(both)
    data = read(both, split="train_mask")
    assert (parts_of(data.splits[0])[0], data.features) == ([0, 1], None)
    assert "'split'" in data.notices[0]


def test_gephis_label_holds_names():
    names = ["Myriel", "Napoleon", "", "Valjean", "Cosette", "Javert"]
    columns = {"Label": names, "timeset": "", "modularity_class": [0, 0, 1, 1, 2, 2]}
    with pytest.raises(DataError, match=r"holds names.*--columns label=COLUMN.*modularity_class"):
        read(columns)
    data = read(columns, label="modularity_class")
    assert (data.class_names, data.features) == (("0", "1", "2"), None)
    assert data.display_names.to_pylist() == [*names[:2], "2", *names[3:]]
    assert (data.texts["Label"].to_pylist(), data.notices) == (names, ())
    assert not read(columns, label="none").has_labels
    assert read(columns, task="classes").num_classes == 5


@pytest.mark.parametrize(
    "targets",
    [
        VIEWS,
        RNG.uniform(-90, 90, 200),
        RNG.uniform(1, 9, 200).round(2),
        VIEWS[:8],
        RNG.lognormal(3, 1.2, 5000).astype(int),
    ],
    ids=["views", "latitudes", "prices", "few", "small counts"],
)
def test_numbers_are_a_regression(targets):
    targets = np.append(targets, NAN)
    for data in (read({"label": targets}), Dataset.from_arrays(labels=targets)):
        assert isinstance(data.task, Regression)
        np.testing.assert_array_equal(data.labels, targets.astype(np.float32)[:, None])
        assert sorted(sum(parts_of(data.choose_split(0)), [])) == list(range(len(targets) - 1))  # noqa: RUF017


def test_a_declared_metric_must_suit_the_labels():
    assert Dataset.from_arrays(labels=[0, 1, 2], metric="rmse").labels.tolist() == [[0], [1], [2]]
    with pytest.raises(DataError, match="the labels are numbers, which f1 cannot score"):
        Dataset.from_arrays(labels=[0.5, 1.5, 2], metric="f1")


def test_amounts_as_people_write_them():
    prices = [f"{view:,.2f} €".translate(str.maketrans(",.", ".,")) for view in VIEWS]
    data = read({"price": [*prices, "unknown", "-1"]}, separator=";", label="price")
    np.testing.assert_array_equal(data.labels[:, 0], [*VIEWS, NAN, NAN])
    assert data.class_names == ("price",)
    with pytest.raises(DataError, match="'many' is no number"):
        read({"label": [*VIEWS, "many"]})


@pytest.mark.parametrize(
    "codes",
    [
        np.arange(200) % 40,
        [10, 20, 500] * 3,
        np.arange(150) % 30 * 17 + 1000,
        [-2, -1, 0, 1, 2] * 2,
    ],
    ids=["many", "sparse", "many and sparse", "a scale"],
)
def test_codes_stay_classes(codes):
    assert classes_of(read({"label": codes})) == list(map(str, codes))
    assert read({"label": codes}, task="number").labels[:, 0].tolist() == list(codes)


@pytest.mark.parametrize("values", [np.arange(200) % 50 + 18, [1.5, 2.0, 4.5] * 9])
def test_numbers_that_may_be_either_are_asked_about(values):
    with pytest.raises(DataError, match="--task number or --task classes"):
        read({"label": values})
    assert read({"label": values}, task="classes").num_classes == len(set(values))
    assert read({"age": values}, label="age", task="number").metric == "rmse"


TAGS = [["news", "sport"], ["news"], ["sport", "tech"], None, ["tech"], ["sport"]]
TAG_FORMS = {
    "bars": "|".join,
    "semicolons": "; ".join,
    "commas": ", ".join,
    "python": str,
    "json": json.dumps,
    "numpy": lambda tags: str(np.array(tags)),
    "postgres": lambda tags: "{" + ",".join(tags) + "}",
}


@pytest.mark.parametrize("form", TAG_FORMS.values(), ids=TAG_FORMS)
def test_tags_as_text(form):
    cells = [form(tags) if tags else "NA" for tags in TAGS]
    assert tags_of(read({"label": cells})) == tags_of(Dataset.from_arrays(labels=cells)) == TAGS


def test_tags_as_lists_and_as_flags():
    assert tags_of(load(pd.DataFrame({"label": TAGS}))) == TAGS
    assert tags_of(Dataset.from_arrays(labels=TAGS)) == TAGS
    assert read({"label": ["1,0,1", "0,1,0"]}).labels.tolist() == [[1, 0, 1], [0, 1, 0]]
    assert classes_of(read({"label": ["['a']", "['b']", "[]"]})) == ["a", "b", None]


def test_a_separator_in_the_name_of_a_class():
    for names in (["Sci/Tech", "World"], ["Salem, OR", "Bend, OR"], ["[0, 10)", "[10, 20)"]):
        assert classes_of(read({"label": names * 2})) == names * 2
    columns = {"label": ["cat", "dog", "cat/dog"]}
    with pytest.raises(DataError, match="--task tags or --task classes"):
        read(columns)
    assert tags_of(read(columns, task="tags")) == [["cat"], ["dog"], ["cat", "dog"]]
    assert read({"label": ["a|b", "a"]}, task="classes").class_names == ("a", "a|b")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([f"Page {page} | Site" for page in range(30)], "holds names"),
        (["[0.2, 0.8]", "[0.9, 0.1]"] * 2, "each node has 2 numbers"),
        (["[0, 10]", "[11, 20]"] * 2, "--task tags or --task classes"),
        (["news|sport", "News", "news"], "line 3.*'News', which differs from 'news' only in case"),
    ],
)
def test_what_only_looks_like_tags(labels, message):
    with pytest.raises(DataError, match=message):
        read({"label": labels})


def test_no_labels():
    for data in (
        read({"age": [1, 2]}),
        read({"label": ["", "NA"], "split": ["train", "test"]}),
        Dataset.from_arrays(labels=[-1, -1], train=[True, False]),
    ):
        assert (data.has_labels, data.labels.tolist(), data.splits) == (False, [-1, -1], ())
    for label in ("label", "kind"):
        with pytest.raises(DataError, match=f"Unknown column '{label}'"):
            read({"age": [1, 2]}, label=label)


def test_text_and_names_are_kept_and_what_is_left_out_is_said():
    columns = {
        "label": AB,
        "page_name": ["Ann", "Bo", "Cy", "Di"],
        "bio": ["likes graphs", "NA", "sells hats", "is a bot"],
        "colour": ["red", "red", "blue", "blue"],
        "site": "web",
        "url": list("wxyz"),
    }
    data = read(columns, ignore="url")
    assert data.display_names.to_pylist() == columns["page_name"]
    assert data.texts["bio"].to_pylist() == ["likes graphs", "", "sells hats", "is a bot"]
    assert [notice.partition("made of ")[2] for notice in data.notices] == [
        "the column 'site', as it never varies.",
    ]
    data = read(columns, name="url", text="colour")
    assert (data.display_names.to_pylist(), data.features) == (columns["url"], None)
    assert data.texts["colour"].to_pylist() == columns["colour"]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%SZ",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y %H:%M",
        "%d-%b-%Y",
        "%b %d, %Y",
    ],
)
def test_dates_are_days(form):
    days = [10_000, 18_262, 18_290, 19_000]
    data = read({"label": AB, "joined": pd.to_datetime(days, unit="D").strftime(form)})
    assert (data.features.T.tolist(), data.notices) == ([days], ())


def test_doubtful_and_stray_dates():
    data = read({"label": AB, "joined": ["01/02/2020", "01/03/2020"] * 2})
    assert "whether its day or its month comes first" in data.notices[0]
    with pytest.raises(DataError, match="line 7, column 'joined': 'soon' is no date"):
        read({"joined": [*(f"2020-01-0{day}" for day in range(1, 6)), "soon"]})


def test_nodes_that_only_the_edges_name_change_no_columns_meaning():
    columns = {
        "label": AB,
        "age": [30, 20, 50, 40],
        "feat": ["[1.5, 2]", "[2, 3]", "[3, 4]", "[5, 9]"],
        "name": ["Ann", "Bo", "Cy", "Di"],
        "topic": ["art", "news", "art", "news"],
    }
    edges = pd.DataFrame({"source": np.arange(100) % 4, "target": np.arange(100) + 4})
    data = load_tables(Tables(saved(columns).nodes, edges))
    assert data.features[[0, -1]].tolist() == [[30, 0, 1.5, 2, 0, 1, 0], [35, 1, 2.5, 3.5, 1, 0, 0]]
    assert data.display_names.to_pylist()[3:5] == ["Di", "4"]
    assert set(data.reading["known"].values()) == {1}


def test_a_run_of_the_first_formats_reads_its_data_as_it_did():
    columns = {"label": ["NA", "a|b", "a"], "train_mask": [1, 0, 1], "joined": ["2020-01-01"] * 3}
    number = {"kind": "number", "fill": 1.0, "unit": None, "marks_empty": False, "known": 1.0}
    encodings = [
        {"header": "joined", "kind": "unused", "why": "as it never varies"},
        {"header": "train_mask", **number},
    ]
    reading = {"encodings": encodings, "decimal_mark": None, "classes": ["NA", "a", "a|b"]}
    data = load_tables(saved(columns), reading)
    assert (classes_of(data), data.splits) == (columns["label"], ())
    assert data.features.T.tolist() == [[1, 0, 1]]


def test_stored_encodings_read_new_rows_as_they_read_the_old():
    columns = {
        "label": AB,
        "age": [30, -999, 50, 40],
        "feat": ["[1.5, 2]", "", "[3, 4]", "[5, 9]"],
        "joined": ["13/01/2020", "02/03/2020", "", "04/05/2021"],
        "name": ["Ann", "Bo", "Cy", "Di"],
        "topic": ["art", "", "art", ""],
    }
    data = read(columns)
    new = {header: cells[1:2] for header, cells in columns.items()} | {"topic": ["NA"], "x": [1]}
    again = load_tables(saved(new), json.loads(json.dumps(data.reading)))
    assert torch.equal(again.features, data.features[1:2])
    assert again.display_names.to_pylist() == ["Bo"]
    assert "not trained on the column 'x'" in again.notices[0]


def test_the_command_lines_advice_can_be_added_to_what_is_there(capsys):
    saved({"label": ["unknown", "missing", "null"], "age": [1, 2, 3], "type": ["a", "NA", "b"]})
    options = ["--columns", "missing=missing", "--columns", "missing=missing,unknown"]
    with pytest.raises(SystemExit, match="2"):
        main(["run", "nodes.csv", "--model", "mlp", *options])
    assert "The columns to choose from are 'age', 'type'." in capsys.readouterr().err
    assert load_tables(Tables("nodes.csv", label="none")).kinds.tolist() == [0, -1, 1]


def test_minus_one_at_the_end_of_a_scale_is_no_marker():
    floors, changes = list(range(-1, 9)), [-100, 0, 100, 0, 100] * 2
    data = read({"label": list("ab") * 5, "floor": floors, "growth": changes})
    assert (data.features.T.tolist(), data.notices) == ([floors, changes], ())
    with pytest.raises(DataError, match="missing=-1 or --columns real=-1"):
        read({"label": floors}, task="number")
    assert read({"label": floors}, task="number", real="-1").labels.flatten().tolist() == floors


def test_a_label_that_repeats_the_ids_is_names():
    with pytest.raises(DataError, match="holds names"):
        read({"label": range(30), "team": list("ab") * 15})
