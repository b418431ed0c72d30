import gzip
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

from dgl_gsl.data import Dataset, Tables, load
from dgl_gsl.errors import DataWarning, GslError

NODES = """id,label,size,colour
007,été,1.5,red
7,冬,1200.25,blue
NA,,,red
x,été,3,blue
"""
EDGES = "source,target,weight\n007,7,1\n7,007,2\nNA,x,1.5\nx,x,9\n7,x,0\n"


def folder(nodes=NODES, edges=EDGES, suffix=".csv", name="data"):
    Path(name).mkdir(exist_ok=True)
    for stem, text in (("nodes", nodes), ("edges", edges)):
        content = text.encode() if isinstance(text, str) else text
        Path(name, stem + suffix).write_bytes(gzip.compress(content) if "gz" in suffix else content)
    return name


def essence(data):
    return data.fingerprint(), data.node_ids.to_pylist(), data.class_names


def test_a_row_of_weight_0_is_no_link():
    links = load(folder()).links
    assert (links.source.tolist(), links.target.tolist()) == ([0, 1, 2, 3], [1, 0, 3, 3])


def test_what_the_tables_become(pairs_in):
    data = load(folder())
    assert (data.node_ids.to_pylist(), data.class_names) == (["007", "7", "NA", "x"], ("été", "冬"))
    assert data.labels.tolist() == [0, 1, -1, 0]
    assert data.features.tolist() == [
        [0, 1, 1.5, 0],
        [1, 0, 1200.25, 0],
        [0, 1, 3, 1],
        [1, 0, 3, 0],
    ]
    assert pairs_in(data) == [(0, 1), (2, 3)]
    np.testing.assert_allclose(data.strengths.values, np.log2(1 + np.array([3, 1.5]) / 2.25), 1e-6)


def test_an_accent_stored_apart_from_its_letter_names_the_same_class():
    mixed = NODES.replace("x,été", "x,e\u0301te\u0301")
    assert essence(load(folder(mixed, name="mixed"))) == essence(load(folder()))


def european(text):
    return text.replace(",", ";").replace(".", ",")


VARIANTS = {
    "decimal commas": european,
    "thousands marks": lambda text: european(text).replace("1200", "1.200"),
    "quoted thousands": lambda text: text.replace("1200.25", '"1,200.25"'),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "windows": lambda text: text.replace("\n", "\r\n"),
    "header case": lambda text: text.replace("id,label,size", " ID, Label ,SIZE").replace(
        "source", "Source"
    ),
    "spaces": lambda text: text.replace(",", ", "),
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n \n,,,\n"),
    "title": lambda text: "sep=,\nAccounts, as of May,,\n\n" + text,
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "no last newline": str.rstrip,
    "quotes after spaces": lambda text: text.replace(",red", ', "red"'),
    "wrapped header": lambda text: text.replace("colour", '"colour\nof it"'),
    "saved index": lambda text: "Unnamed: 0," + text.strip().replace("\n", "\n5,"),
    "n/a": lambda text: text.replace("NA,,,", "NA,,N/A,"),
}


@pytest.mark.parametrize("change", VARIANTS.values(), ids=VARIANTS)
def test_files_as_people_save_them(change):
    assert essence(load(folder(change(NODES), change(EDGES), name="other"))) == essence(
        load(folder())
    )


def test_other_containers_and_names():
    expected = essence(load(folder()))
    assert essence(load(folder(suffix=".csv.gz", name="zipped"))) == expected
    options = {
        "keep_default_na": False,
        "na_values": "",
        "dtype": dict.fromkeys(["id", "source", "target"], str),
    }
    nodes, edges = (pd.read_csv(f"data/{name}.csv", **options) for name in ("nodes", "edges"))
    assert essence(load(Tables(nodes.set_index("id").iloc[:, ::-1], edges))) == expected
    nodes.assign(note="x").rename(columns={"id": "Account"}).to_parquet("a.parquet")
    tables = Tables("a.parquet", edges.rename(columns={"source": "from"}))
    assert (
        essence(load(tables.with_columns({"id": "account", "source": "from", "ignore": "note"})))
        == expected
    )


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (
            NODES,
            "Title\n" + EDGES + "\n,,\n07,x,1\n",
            r"edges\.csv, line 10, column 'source': '07' is not in",
        ),
        (
            NODES + "\n7,,1,red\n",
            EDGES,
            r"nodes\.csv, line 7, column 'id': '7' is the id of an earlier",
        ),
        (NODES + "y,,many,red\n", EDGES, r"line 6, column 'size': 'many' is no number"),
        (NODES + "y,,inf,red\n", EDGES, r"line 6, column 'size': 'inf' is too large"),
        (NODES + ",été,1,red\n", EDGES, r"line 6, column 'id': '' is empty"),
        (NODES + "y,Été,1,red\n", EDGES, r"line 6, .*'Été' differs from 'été' only in case"),
        (NODES + "Total 4\n", EDGES, r"line 6: it has 1 cells"),
        (
            NODES.replace("7,冬,1200.25,blue", '7,冬,1200.25,"blue'),
            EDGES,
            r"line 3: a quote is not closed",
        ),
        (
            'id,label,n\n007,a,"1,234"\n7,b,5\nNA,,\nx,,\n',
            EDGES,
            r"line 2, .*decimal mark or a thousands",
        ),
        (NODES.replace("冬", "hiver").encode("cp1252"), EDGES, r"line 2: the text is not UTF-8"),
        (
            NODES.replace("id,", "account,"),
            EDGES,
            r"no header names the column 'id'.*account, label",
        ),
        (NODES.replace("label", "lable"), EDGES, r"Did you mean 'lable'"),
        (NODES.replace("colour", "Size"), EDGES, r"column 4 repeats the header"),
        (NODES.replace("colour", "split"), EDGES, r"line 2, column 'split': 'red' is no part"),
        (NODES + "Total,,1204.75,\n", EDGES, r"line 6, .*a row of totals"),
        ("id;label;n\n007;a;950\n7;b;1.200\nNA;;\nx;;\n", EDGES, r"line 3, .*or a thousands"),
        (NODES.replace("red", '"red'), EDGES, r"line 2: a quote is not closed"),
        (NODES + "y,#REF!,1,red\n", EDGES, r"line 6, .*a spreadsheet's error"),
        (NODES + "id,label,,\n", EDGES, r"line 6, .*repeats the header"),
        ("id,label\n", EDGES, "a header and no rows"),
        ("id,label\n1,a\n2,b\n", "source,target\n1,02\n", r"'02' is not in"),
    ],
)
def test_faults_are_named_with_their_line(nodes, edges, message):
    with pytest.raises(GslError, match=message):
        load(folder(nodes, edges))


def test_a_table_of_edges_under_another_name_is_not_overlooked():
    Path(folder(), "edges.csv").rename("data/My links.csv")
    assert essence(load("data")) == essence(load(folder(name="usual")))


def test_ids_are_left_out_and_many_categories_are_text_too():
    rows = np.arange(5000)
    table = pd.DataFrame(
        {"label": rows % 2, "bio": [f"b{i}" for i in rows], "town": [f"t{i % 100}" for i in rows]}
    )
    with pytest.warns(DataWarning, match="'bio', as it looks like ids"):
        data = load(table)
    assert data.texts["town"].to_pylist() == table.town.tolist()
    assert data.features.shape == (5000, 32)
    assert [encoding["kind"] for encoding in data.reading["encodings"]] == ["unused", "category"]


def test_a_split_column_is_followed():
    data = load(
        pd.DataFrame({"label": list("abab"), "split": ["Train", "train", "validation", None]})
    )
    assert [mask.tolist() for mask in vars(data.splits[0]).values()] == [
        [True, True, False, False],
        [False, False, True, False],
        [False] * 4,
    ]


def test_graphs_of_other_libraries(pairs_in):
    x, y, edges = (
        torch.tensor([[1.0, 2], [3, 1], [0, 0]]),
        torch.tensor([0, 1, 0]),
        torch.tensor([[0, 1], [1, 2]]),
    )
    weights = torch.tensor([1.0, 3.0])
    expected = Dataset.from_arrays(
        labels=y, features=x, edges=edges, edge_weights=weights
    ).fingerprint()
    matrix = sp.csr_array((weights.numpy(), edges.numpy()), (3, 3))
    assert Dataset.from_arrays(labels=y, features=x, edges=matrix).fingerprint() == expected
    graph = nx.DiGraph([(0, 1, {"weight": 1.0}), (1, 2, {"weight": 3.0})])
    nx.set_node_attributes(graph, {i: {"label": int(y[i]), "x": x[i].numpy()} for i in range(3)})
    assert load(graph).fingerprint() == expected
    pyg = pytest.importorskip("torch_geometric.data")
    assert load(pyg.Data(x, edges, y=y, edge_weight=weights)).fingerprint() == expected
