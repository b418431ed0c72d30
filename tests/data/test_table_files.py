"""Finding and reading tables, their ids and their edges."""

import re
import shlex
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from dgl_gsl.cli import _parse, commands
from dgl_gsl.data import Tables, load
from dgl_gsl.errors import DataWarning, GslError
from dgl_gsl.pipeline import predict, run

pytestmark = pytest.mark.filterwarnings("ignore::dgl_gsl.errors.DataWarning")

NODES = "id,label,age\n1,x,30\n2,y,41\n3,x,25\n4,y,60\n"
EDGES = "source,target\n2,1\n2,3\n4,3\n"
ROWS = [("2", "1"), ("2", "3"), ("4", "3")]
USERS = "user_id,label,age\n1,x,30\n2,y,41\n3,x,25\n"
FILMS = "film_id,length\n1,90\n2,120\n"
RATED = [("users:1", "films:1"), ("users:3", "films:2"), ("users:1", "films:2")]


def write(**files):
    """Into the folder data. A name's last underscore is its dot."""
    Path("data").mkdir(exist_ok=True)
    for name, text in files.items():
        stem, _, suffix = name.rpartition("_")
        Path("data", f"{stem}.{suffix}" if stem else f"{name}.csv").write_text(text)
    return "data"


def write_book(path, **sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def cells(text):
    return [[int(x) if x.isdecimal() else x for x in row.split(",")] for row in text.split()]


def given(words):
    """What the command line makes of these words."""
    return load(commands._data(_parse(["run", *shlex.split(words)])))


def advised(words, pattern):
    """The data, after adding the options that `pattern` finds in the refusal."""
    with pytest.raises(GslError) as refusal:
        given(words)
    return given(f"{words} {re.search(pattern, str(refusal.value))[0]}")


def rows_of(data):
    ids = data.node_ids.to_pylist()
    return [(ids[u], ids[v]) for u, v in zip(data.links.source, data.links.target, strict=True)]


@pytest.mark.parametrize(
    "text",
    [
        EDGES,
        "2,1\n2,3\n4,3\n",
        "2 1\n2   3 \n\n 4\t3",
        "# Nodes: 4 Edges: 3\n# FromNodeId\tToNodeId\n2\t1\n# more\n2\t3\n4\t3\n",
        "% asym unweighted\n% 3 4 4\n2 1\n2 3 # checked\n#end of it all\n4 3\n",
        "# target source\n1 2\n3 2\n3 4\n",
        "2,1\n# checked, twice\n2,3\n4,3\n",
        "2 1 {}\n2 3 {}\n4 3 {}\n",
        "#my graph\n#by me\n2 1\n2 3\n4 3\n",
        "Who follows whom,\n2,1\n2,3\n4,3\n",
        "2::1\n2::3\n4::3\n",
        '"from" "to"\n"1" 2 1\n"2" 2 3\n"3" 4 3\n',
        '"","V1","V2"\n"1",2,1\n"2",2,3\n"3",4,3\n',
        ",0,1\n0,2,1\n1,2,3\n2,4,3\n",
        "dst;src\n1;2\n3;2\n3;4\n",
        "Who follows whom\n\nid_1,id_2\n2,1\n2,3\n4,3\n",
        "retweeter,retweeted\n2,1\n2,3\n4,3\n",
        "source,target\n2.0,1\n2.0,3.00\n4.0,3\n",
        "2.000000000000000000e+00 1.0e+00\n2e+00 3.0\n4 3\n",
    ],
)
def test_edge_lists_as_programs_write_them(text):
    data = load(write(nodes=NODES, edges=text))
    assert (rows_of(data), data.num_nodes, data.strengths) == (ROWS, 4, None)
    assert rows_of(load(Tables("data/edges.csv"))) == ROWS


def test_a_first_row_that_could_be_a_header_is_settled_or_asked_about():
    path = write(pairs="ann,bob\ncy,dee\ndee,eve\n") + "/pairs.csv"
    as_edge = advised(path, "--columns source=1 target=2")
    assert rows_of(as_edge) == [("ann", "bob"), ("cy", "dee"), ("dee", "eve")]
    assert rows_of(advised(path, "--columns source=ann target=bob")) == rows_of(as_edge)[1:]
    nodes = pd.DataFrame({"id": ["cy", "dee", "eve"], "label": list("xyx")})
    assert rows_of(load(Tables(nodes, path))) == rows_of(as_edge)[1:]
    assert len(load(Tables(None, write(pairs="from,to,2\ncat,dog,1\n") + "/pairs.csv")).links) == 2
    write(pairs="n1,n2\nn3,n1\n", words="cat,dog\nfrom,to\nto,cat\n")
    assert (len(load(path).links), len(load("data/words.csv").links)) == (2, 3)


@pytest.mark.parametrize(
    "first", ["1.0,2.0", "-1,2", "1.0e+00,2.0e+00", "Team A,Team B", "a,b", "7a,8a"]
)
def test_a_first_row_that_reads_like_a_pair_of_headers_is_kept(first):
    source, target = first.split(",")
    assert len(load(write(edges=f"{first}\n{target},{source}\n")).links) == 2


def test_the_header_that_pandas_gives_to_an_array_is_pointed_out():
    data = load(write(edges="0,1\n4,3\n2,1\n"))
    assert len(data.links) == 3
    assert rows_of(given("data " + re.search("--columns.*", data.notices[0])[0])) == [
        ("4", "3"),
        ("2", "1"),
    ]
    assert load(write(edges="0,1\n0,2\n2,1\n")).notices == ()


def test_columns_by_number_and_rows_with_no_end():
    write(
        ports_dat='7,"A, B",p,5\n8,C,q,6\n9,D,p,8\n',
        routes_dat="7,7,8,0,z\n7,8,\\N,0,z\n7,9,7,1,z\n",
    )
    options = "data --nodes ports.dat --edges routes.dat --columns id=1 label=3 ignore=2"
    data = advised(options, "source=.*")
    assert (rows_of(data), data.class_names) == ([("7", "8"), ("9", "7")], ("p", "q"))
    assert data.features.tolist() == [[5], [6], [8]]
    assert "left out 1 row with no id at one end, first at line 2" in data.notices[0]
    write(nodes=NODES)
    numbered = given("data/nodes.csv --edges none --columns id=1 label=2")
    assert numbered.features.tolist() == [[30], [41], [25], [60]]


def test_edges_add_the_nodes_that_the_table_lacks():
    with pytest.warns(DataWarning, match="Added 2 nodes"):
        data = load(write(nodes=NODES, edges=EDGES + "10,1\n4,9\n"))
    assert data.node_ids.to_pylist() == ["1", "2", "3", "4", "9", "10"]
    assert (data.labels.tolist(), rows_of(data)[3:]) == (
        [0, 1, 0, 1, -1, -1],
        [("10", "1"), ("4", "9")],
    )


@pytest.mark.parametrize("labels", ["node,label\n4,y\n1,x\n", "4 y\n1 x\n", "id,team\n4,y\n1,x\n"])
def test_edges_with_labels_for_some_nodes(labels):
    data = load(write(labels_txt=labels, follows_txt="2 1\n2 3\n4 3\n"))
    assert (data.node_ids.to_pylist(), data.labels.tolist()) == (list("4123"), [1, 0, -1, -1])
    assert (rows_of(data), data.features) == (ROWS, None)


def test_one_file_of_edges_has_no_labels_and_names_the_nodes_beside_it():
    data = load(write(nodes=NODES, edges=EDGES) + "/edges.csv")
    assert (data.has_labels, data.node_ids.to_pylist()) == (False, list("1234"))
    option = re.search("--nodes .*", data.notices[0])[0]
    assert given(f"data/edges.csv {option}").fingerprint() == load("data").fingerprint()


def test_labels_beside_the_nodes_are_joined_by_id():
    write(nodes="id,age\n1,30\n2,41\n3,25\n4,60\n", labels="id,label\n4.0,y\n1.0,x\n", edges=EDGES)
    assert load("data").labels.tolist() == [0, -1, -1, 1]


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (NODES, "source,target\n1,ann\nbob,cy\n", "only 1 of the 4 ids.*another kind"),
        (NODES, "source,target\n0,1\n2,3\n", "count nodes from 0, and .* from 1"),
        (NODES, EDGES + "1,1.23457E+15\n", r"line 5, column 'target'.*rounded"),
        (NODES, EDGES + "1,1.2346e+05\n", r"line 5, column 'target'.*rounded"),
        (NODES + "1.23457E+15,x,1\n1.23457E+15,x,1\n", EDGES, r"line 6, column 'id'.*rounded"),
        (NODES + "1234567890123450000,x,1\n", EDGES, r"line 6, column 'id'.*rounded"),
        (NODES, "0,1,0\n1,0,1\n0,1,0\n", "adjacency matrix"),
        (NODES, "source,weight\n1,2\n", "lacks a column"),
        (NODES, "userId,filmId\n1,1\n2,1\n", "two kinds of node"),
        (
            NODES + "".join(f"{i},x,1\n" for i in range(5, 99)),
            EDGES + "kg,kg\n",
            "'kg' is no number",
        ),
        ("id,label\nnode1,x\nnode2,y\n", "node1,node2\nnode2,node1\n", "a header or an edge"),
        (NODES, EDGES + EDGES, "line 5, .*repeats the header"),
        (NODES, "2,1\n2,3\nsource,target\n2,4\n", "line 3: the header stands below rows"),
        (NODES, "2 1 5\n2 3\n4 3 1\n", "line 2: it has 2 cells, .*Add its empty cells"),
        (NODES, "4\n2 1\n2 3\n4 3\n", "line 1: it has 1 cells"),
        ("id,label\nann,x\nbob,y\n", "source,target\nann,Bob\n", "'Bob' is not in .* but 'bob' is"),
        ("id,label\nFR,x\nDE,y\n", "source,target\nFR,DE\nDE,NA\n", "real=id:NA.*missing=id:NA"),
    ],
)
def test_what_would_be_misread_is_refused(nodes, edges, message):
    with pytest.raises(GslError, match=message):
        load(write(nodes=nodes, edges=edges))


def test_ids_that_only_look_rounded_or_missing():
    nodes = "id,label\n100000,x\n1234567890123450,y\n1234567890123451,x\n"
    data = load(
        write(nodes=nodes, edges="source,target\n1e+05,1234567890123450\n100000,NA\n1e+05,7")
    )
    assert rows_of(data) == [("100000", "1234567890123450"), ("100000", "7")]
    write(edges="source,target\n1.0,1.1\n1,NA\n")
    assert given("data/edges.csv --columns real=id:NA").num_nodes == 4
    floats = pd.DataFrame({"source": [1.2345678901234568e18], "target": [1.0]})
    with pytest.raises(GslError, match="rounded"):
        load(Tables(None, floats))


def test_the_links_are_found_or_asked_for():
    write(nodes=NODES, retweets="tweet,by_user,of_user\n71,2,1\n72,2,3\n73,4,3\n")
    assert rows_of(load("data")) == ROWS
    assert rows_of(advised("data/nodes.csv", "--edges [^;]*")) == ROWS
    bare = given("data --edges none")
    assert (bare.graph.num_edges(), "retweets.csv" in bare.notices[0]) == (0, True)
    assert rows_of(load(write(retweets="id,friend,time\n2,1,7\n2,3,8\n4,3,9\n"))) == ROWS
    write(replies="from,to\n1,4\n")
    both = advised("data", "--edges [^,]*")
    assert rows_of(both) == [("1", "4"), *ROWS]
    assert [both.links.relation_names[i] for i in both.links.relation] == [
        "replies",
        *["retweets"] * 3,
    ]
    write(edges=EDGES)
    assert (rows_of(load("data/nodes.csv")), load("data/nodes.csv").notices) == (ROWS, ())
    assert re.search(r"Left out .*replies\.csv, .*retweets\.csv", load("data").notices[0])


def test_users_and_films_keep_their_own_ids():
    write(users=USERS, films=FILMS, ratings="rating,userId,filmId\n5,1,1\n3,3,2\n1,1,2\n")
    data = load("data")
    kinds = [data.kind_names[kind] for kind in data.kinds]
    assert (rows_of(data), kinds) == (RATED, ["films"] * 2 + ["users"] * 3)
    assert (data.labels.tolist(), data.notices) == ([-1, -1, 0, 1, 0], ())
    assert data.links.columns["rating"].tolist() == [5, 3, 1]
    frames = {kind: pd.read_csv(f"data/{kind}.csv") for kind in ("films", "users")}
    assert load(Tables(frames, pd.read_csv("data/ratings.csv"))).fingerprint() == data.fingerprint()
    write(ratings="source,target\n1,1\n3,2\n1,2\n")
    with pytest.raises(GslError, match=r"share ids.*--edges films:ratings:users="):
        load("data")
    assert rows_of(given("data --edges users:rates:films=ratings.csv")) == RATED


def test_tables_with_no_header_keep_their_columns_apart():
    write(
        users_dat="1::F\n2::M\n3::F\n", films_dat="1::90\n2::120\n", seen_dat="1::1\n3::2\n1::2\n"
    )
    options = "data --nodes users.dat,films.dat --edges users:saw:films=seen.dat --columns"
    data = given(f"{options} label=users_2")
    assert (rows_of(data), data.labels.tolist()) == (RATED, [0, 1, 0, -1, -1])
    with pytest.raises(GslError, match="users 2, films 2"):
        given(f"{options} label=2")


def test_kinds_whose_ids_differ_need_no_prefix():
    write(
        users="id,label\nu1,x\nu2,y\n",
        films="id\nf1\n",
        edges="source,target\nu1,f1\nf1,u2\nu2,z\n",
    )
    data = load("data")
    assert rows_of(data) == [("u1", "f1"), ("f1", "u2"), ("u2", "z")]
    assert data.kinds.tolist() == [0, 1, 1, -1]


def test_two_numberings_in_one_file_are_asked_about():
    path = write(ratings="userId,movieId,rating\n1,1,5\n2,1,4\n1,2,3\n") + "/ratings.csv"
    assert rows_of(advised(path, "--edges [^;]*"))[:2] == [
        ("user:1", "movie:1"),
        ("user:2", "movie:1"),
    ]
    assert advised(path, "--edges node.*").num_nodes == 2
    write(ratings="% bip unweighted\n1 1\n2 1\n")
    assert load(path).num_nodes == 3


def test_a_column_gives_the_kinds_unless_it_is_the_label():
    nodes = pd.DataFrame({"label": list("xyxy"), "Type": ["org", "org", "person", "person"]})
    data = load(nodes)
    assert (data.kinds.tolist(), data.kind_names) == ([0, 0, 1, 1], ("org", "person"))
    assert data.features.shape == (4, 2)
    assert load(Tables(nodes, label="type")).kinds is None


def test_the_links_keep_what_their_table_says():
    edges = "Source,Target,Type,Weight,relation,date,note\n"
    edges += "2,1,Directed,-3,hates,1970-01-02,a\n2,3,Undirected,1,likes,,b\n"
    edges += "4,3,Directed,,likes,1970-01-01,c\n"
    data = load(write(nodes=NODES, edges=edges))
    links = data.links
    assert (rows_of(data), links.directed) == ([*ROWS, ("3", "2")], True)
    assert (links.relation.tolist(), links.relation_names) == ([0, 1, 1, 1], ("hates", "likes"))
    assert (links.sign.tolist(), links.columns["note"].to_pylist()) == ([-1, 1, 0, 1], list("abcb"))
    np.testing.assert_array_equal(links.time, [86400, np.nan, 0, np.nan])
    np.testing.assert_allclose(data.strengths.values, np.log2(1 + np.array([3, 1, 2]) / 2), 1e-6)
    assert not load(write(edges=edges.replace("Directed", "Undirected"))).links.directed
    assert load(Tables("data/nodes.csv", pd.DataFrame(ROWS), directed=False)).links is None


def test_what_follows_the_ends_in_a_list_with_no_header():
    links = load(write(edges="1 2 0.5 1200000000\n2 3 2 1200000001\n")).links
    assert (links.weight.tolist(), links.time.tolist()) == ([0.5, 2], [1.2e9, 1.2e9 + 1])
    assert given("data --columns weight=none").strengths is None
    links = load(write(edges="1 2 1200000000\n2 3 1200000001\n")).links
    assert (links.weight, links.time[0]) == (None, 1.2e9)
    links = load(write(edges="1 2 {'weight': 4, 'day': 'mon'}\n2 3 {'weight': 1}\n")).links
    assert (links.weight.tolist(), links.columns["day"].to_pylist()) == ([4, 1], ["mon", ""])


def test_a_date_that_reads_two_ways_is_no_time():
    data = load(write(edges="source,target,date\n1,2,01/02/1970\n"))
    assert (data.links.time, "day or the month" in data.notices[0]) == (None, True)
    data = load(write(edges="source,target,date\n1,2,01/02/1970\n1,3,13/01/1970\n"))
    assert data.links.time.tolist() == [31 * 86400, 12 * 86400]


def test_workbooks():
    expected = load(write(nodes=NODES, edges=EDGES)).fingerprint()
    people, ties = [["Staff"], [], *cells(NODES)], cells(EDGES)
    assert load(write_book("one.xlsx", People=people, Ties=ties)).fingerprint() == expected
    assert given("one.xlsx --nodes people --edges Ties").fingerprint() == expected
    write_book("nodes.xlsx", Sheet1=people)
    write_book("edges.xlsx", Sheet1=ties[1:])
    assert load("nodes.xlsx").fingerprint() == expected
    dated = [["from", "to", "time"], [1, 2, datetime(1970, 1, 2)]]
    data = load(write_book("more.xlsx", Nodes=people, Edges=dated, Notes=[["draft", "only"]]))
    assert (data.links.time.tolist(), "Notes" in data.notices[0]) == ([86400], True)
    with pytest.raises(GslError, match=r"sheet 'Nodes', row 8, column 'id'.*rounded"):
        load(write_book("long.xlsx", Nodes=[*people, [1234567890123456789, "x", 1]], Edges=ties))
    Path("bad.xlsx").write_text(NODES)
    with pytest.raises(GslError, match="cannot be read as a workbook"):
        load("bad.xlsx")


def test_a_folder_for_dgls_csv_dataset():
    meta = """dataset_name: shop
node_data:
- {file_name: a.csv, ntype: users}
- {file_name: b.csv, ntype: films, node_id_field: code}
edge_data:
- {file_name: c.csv, etype: [users, rates, films]}
- {file_name: d.csv, etype: [users, follows, users]}
"""
    a = 'node_id,label,feat\n1,0,"0.5, 1.5"\n2,1,"1.5, 2.5"\n3,0,"2.5, 0.5"\n'
    b = 'code,feat\n1,"1.0, 2.0, 3.0"\n2,"4.0, 5.0, 6.0"\n'
    c, d = "src_id,dst_id\n1,1\n3,2\n1,2\n", 'src_id,dst_id,feat\n2,1,"0.5, 2.0"\n'
    data = load(write(meta_yaml=meta, a=a, b=b, c=c, d=d))
    assert (data.name, rows_of(data)) == ("shop", [*RATED, ("users:2", "users:1")])
    assert (data.links.relation.tolist(), data.labels.tolist()) == ([1, 1, 1, 0], [0, 1, 0, -1, -1])
    assert data.links.columns["feat"][3].tolist() == [0.5, 2]
    assert {0.5, 1.5} <= set(data.features[0].tolist())
    assert {4, 5, 6} <= set(data.features[4].tolist())
    with pytest.raises(GslError, match="holds 2 graphs"):
        load(write(a="graph_id,node_id,label\n0,1,0\n1,1,1\n"))


def test_a_run_finds_its_tables_again():
    users = "id,label,age\n" + "".join(f"{i},{'xy'[i % 2]},{20 + i}\n" for i in range(1, 21))
    write(a=users, b=FILMS, c="1 1\n3 2\n1 2\n")
    tables = Tables.at("data", ["users=a.csv", "films=b.csv"], "users:rates:films=c.csv")
    state = run(tables, "mlp", settings={"epochs": 1}, out="run", progress=False)
    np.testing.assert_allclose(predict("run").iloc[:, 3:], state.probabilities, atol=1e-6)
    Path("data").rename("moved")
    np.testing.assert_allclose(predict("run", "moved").iloc[:, 3:], state.probabilities, atol=1e-6)


def test_published_files(shared_data):
    yeast = load(shared_data / "yeast" / "dip.csv.gz")
    assert (len(yeast.links), rows_of(yeast)[0]) == (22_496, ("YIL033C", "YJL164C"))
    options = "--nodes airports.dat.gz --edges routes.dat.gz --columns id=1 source=4 target=6"
    flights = given(f"{shared_data / 'as_published'} {options}")
    routes = pd.read_csv(shared_data / "as_published" / "routes.dat.gz", header=None, dtype=str)
    whole = routes[(routes[3] != "\\N") & (routes[5] != "\\N")]
    assert rows_of(flights) == list(zip(whole[3], whole[5], strict=True))


RNG = np.random.default_rng(0)
HEADS, TAILS = RNG.integers(1, 40, (2, 200))
CODES, TIMES = np.arange(200) % 4, np.arange(200) * 20 + 100
PAIRS = list(zip(map(str, HEADS), map(str, TAILS), strict=True))


def listing(*columns, top=""):
    rows = "".join(" ".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))
    return write(list_txt=top + rows) + "/list.txt"


def test_a_relation_or_a_time_among_numbered_ends_is_asked_about():
    data = advised(listing(HEADS, CODES, TAILS), "--columns source.*")
    assert (rows_of(data), data.strengths) == (PAIRS, None)
    assert data.links.relation.tolist() == CODES.tolist()
    data = advised(listing(TIMES, HEADS, TAILS), "--columns source.*")
    assert (rows_of(data), data.strengths) == (PAIRS, None)
    names = [[f"n{end}" for end in ends] for ends in (HEADS, TAILS)]
    assert load(listing(*names, HEADS, TAILS)).links.weight.tolist() == HEADS.tolist()


def test_a_third_column_of_codes_or_times_is_not_taken_for_weights():
    data = advised(listing(HEADS, TAILS, CODES), "--columns relation=3")
    assert (data.links.relation.tolist(), data.strengths) == (CODES.tolist(), None)
    assert advised(listing(HEADS, TAILS, TIMES), "--columns time=3").links.time[1] == 120
    data = load(listing(HEADS, TAILS, CODES + 1))
    assert (data.links.weight.tolist(), data.notices) == ((CODES + 1).tolist(), ())


def test_a_first_line_of_counts_is_no_edge():
    data = load(listing(HEADS, TAILS, top="39 200\n"))
    assert (rows_of(data), "39 200" in data.notices[0]) == (PAIRS, True)
    assert rows_of(load(listing(HEADS, TAILS, CODES + 1, top="39 39 200\n"))) == PAIRS
    assert len(load(listing([1, 2], [2, 3], top="3 2\n")).links) == 3


def test_two_numberings_with_no_header_are_asked_about():
    users = np.arange(200) % 20 + 1
    assert advised(listing(users, TAILS), "--edges [^;]*").num_nodes == 20 + len(set(TAILS))


def test_both_ends_may_have_one_header():
    assert rows_of(load(write(nodes=NODES, graph="node_id,node_id\n2,1\n2,3\n4,3\n"))) == ROWS


def test_edges_that_are_not_read_stop_the_loading():
    write(nodes=NODES, edges_xz="")
    for data in ("data", "data/nodes.csv"):
        with pytest.raises(GslError, match=r"edges\.xz may hold the edges"):
            load(data)
    Path("data/edges.xz").unlink()
    Path("data/edges").mkdir()
    Path("data/edges/part-0.csv").write_text(EDGES)
    assert rows_of(advised("data", "--edges [^;]*")) == ROWS


def test_what_is_passed_over_is_pointed_out():
    (notice,) = load(write(paid="id,payer,payee\n7,2,1\n8,2,3\n") + "/paid.csv").notices
    assert "read as nodes" in notice
    Path("data/paid.csv").unlink()
    (notice,) = load(write(nodes=NODES, edges=EDGES, features_json="{}", meta_json="{}")).notices
    assert "features.json" in notice


def test_advice_on_a_stray_word_fits_the_column():
    write(nodes=NODES, edges="source,target,weight\n2,1,5\n2,3,many\n4,3,1\n")
    assert rows_of(advised("data", "--columns .*")) == ROWS
    write(nodes=NODES.replace("41", "30").replace("60", "old"), edges=EDGES)
    assert advised("data", "--columns .*").features.flatten().tolist() == [1, 1, 0, 0]


def test_bytes_that_are_no_text():
    nodes = pd.DataFrame({"label": list("xy"), "photo": [b"\xff"] * 2})
    with pytest.raises(GslError, match="column 'photo': the text is not UTF-8"):
        load(nodes)
    assert "'photo'" in load(nodes.assign(photo=[[b"\xff"]] * 2)).notices[0]


def test_tables_named_for_the_parts_give_the_split():
    write(train="id,label,age\n1,x,30\n2,y,41\n", test="id,label,age\n3,x,25\n4,y,9\n", edges=EDGES)
    data = load("data")
    assert data.node_ids.filter(data.splits[0].test.numpy()).to_pylist() == ["3", "4"]
    assert (data.splits[0].train.sum(), data.features.shape) == (2, (4, 1))
    assert load(write(test="id,age\n3,25\n4,60\n")).splits == ()


def test_the_commas_of_a_vector_do_not_separate_cells():
    rows = "".join(f"{node}\t0,1,0,{node}\t{node % 2}\n" for node in range(1, 21))
    data = load(write(nodes_txt="node_id\tfeature\tlabel\n" + rows, edges=EDGES))
    assert (data.features[2].tolist(), rows_of(data)) == ([0, 1, 0, 3], ROWS)
