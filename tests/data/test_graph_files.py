"""NetworkX graphs, and GraphML, GML and GEXF files as the usual tools write them."""

from pathlib import Path

import networkx as nx
import pytest
import torch

from dgl_gsl.cli import main
from dgl_gsl.data import Tables, load
from dgl_gsl.errors import DataError, DataWarning
from dgl_gsl.pipeline import predict, read_table

pytestmark = pytest.mark.filterwarnings("error::dgl_gsl.errors.DataWarning")

NODES = [("ann", "bot", 1e-05), ("bé", "human", 2.0), ("cy-1", "bot", 3.0), ("di", "", 4.0)]
EDGES = [(0, 1, 1), (2, 1, 1), (2, 1, 2), (2, 3, 7)]


def filled(head, node, edge, tail):
    nodes = (node.format(i=i, id=id, label=y, age=age) for i, (id, y, age) in enumerate(NODES))
    edges = (edge.format(i=i, j=j, u=NODES[i][0], v=NODES[j][0], w=w) for i, j, w in EDGES)
    return "\n".join([head, *nodes, *edges, tail])


def keys(**names):
    return "".join(
        f'<key id="{id}" for="{owner}" attr.name="{name}" attr.type="{type}"/>'
        for id, (owner, name, type) in zip(names, map(str.split, names.values()), strict=True)
    )


GRAPHML = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns" xmlns:y="urn:yed">'
KEYS = keys(v_l="node label string", v_a="node age double", e_w="edge weight double")
OWN = '<data key="v_l">{label}</data><data key="v_a">{age}</data>'
EDGE = '<edge id="e" source="{u}" target="{v}"><data key="e_w">{w}</data></edge>'
FILES = {
    "igraph.graphml": filled(
        GRAPHML + KEYS + keys(v_name="node name string") + '<graph edgedefault="directed">',
        '<node id="n{i}"><data key="v_name">{id}</data>' + OWN + "</node>",
        EDGE.replace("{u}", "n{i}").replace("{v}", "n{j}"),
        "</graph></graphml>",
    ),
    "nested.xml": filled(
        f'<graphml>{KEYS}<graph edgedefault="undirected">',
        '<node id="{id}">' + OWN + "<graph>",
        EDGE.replace("<edge", '<edge directed="true"') + "</graph></node>",
        "</graph></graphml>",
    ),
    "igraph.gml": filled(
        'Creator "igraph"\nVersion 1\ngraph\n[\n directed 1',
        'node [ id {i} name "{id}" label "{label}" age {age} ]',
        "edge [ source {i} target {j} weight {w} ]",
        "]",
    ),
}
DRAWN = {
    "gephi.graphml": filled(
        GRAPHML
        + KEYS
        + keys(**{key: f"node {key} float" for key in "rgbx"})
        + '<graph edgedefault="directed">',
        '<node id="{id}">'
        + OWN
        + "".join(f'<data key="{k}">{{i}}</data>' for k in "rgbx")
        + "</node>",
        EDGE,
        "</graph></graphml>",
    ),
    "gephi.gml": filled(
        "graph\n[\n Creator Gephi",
        'node [\n id {id}\n label "{label}"\n graphics [ x 1.5 fill "#00ff00" ]\n age "{age}"\n]',
        "edge [\n id 0\n source {u}\n target {v}\n value {w}.0\n directed 1\n]",
        "]",
    ),
}


def written(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def assert_whole(data):
    assert data.node_ids.to_pylist() == [id for id, *_ in NODES]
    assert (data.class_names, data.labels.tolist()) == (("bot", "human"), [0, 1, 0, -1])
    assert data.features.ravel().tolist() == pytest.approx([age for *_, age in NODES])
    assert data.links.directed
    assert sorted(data.links.source.tolist()) == [0, 2, 2, 2]
    strengths = data.strengths.between(torch.tensor([0, 1, 2]), torch.tensor([1, 2, 3]))
    assert (3 * (2**strengths - 1)).tolist() == pytest.approx([1, 3, 7])


def multigraph(label="label"):
    graph = nx.MultiDiGraph()
    for id, y, age in NODES:
        graph.add_node(id, age=age, **({label: y} if y else {}))
    graph.add_weighted_edges_from((NODES[i][0], NODES[j][0], w) for i, j, w in EDGES)
    return graph


@pytest.mark.parametrize("name", FILES)
def test_files_of_other_tools(name):
    assert_whole(load(written(name, FILES[name])))


@pytest.mark.parametrize("name", DRAWN)
def test_the_drawing_is_left_out_and_named(name):
    with pytest.warns(DataWarning, match="how the graph is drawn"):
        assert_whole(load(written(name, DRAWN[name])))


def test_yeds_captions_are_names_and_do_not_replace_the_labels():
    shape = (
        "<y:ShapeNode><y:Geometry x='{i}' y='0'/><y:NodeLabel>Box {i}</y:NodeLabel></y:ShapeNode>"
    )
    text = filled(
        GRAPHML
        + KEYS
        + '<key id="d" for="node" yfiles.type="nodegraphics"/><graph edgedefault="directed">',
        '<node id="{id}">' + OWN + f'<data key="d">{shape}</data></node>',
        EDGE,
        "</graph></graphml>",
    )
    data = load(written("yed.graphml", text))
    assert list(data.texts) == ["caption name"]
    assert_whole(data)
    assert data.display_names.to_pylist() == [f"Box {i}" for i in range(4)]


@pytest.mark.parametrize("suffix", ["graphml", "graphml.gz", "gml", "gexf"])
def test_files_of_networkx(suffix):
    label = "class" if suffix == "gml" else "label"  # there, the label holds the id
    getattr(nx, f"write_{suffix.removesuffix('.gz')}")(multigraph(label), f"toy.{suffix}")
    data = load(Tables(f"toy.{suffix}", label=label))
    assert_whole(data)
    assert data.name == "toy"


def test_a_multigraph_in_memory_and_its_keys():
    graph = multigraph()
    assert_whole(load(graph))
    typed = nx.MultiGraph([("a", "b", "pays"), ("a", "b", "calls"), ("b", "c", "pays")])
    links = load(typed).links
    assert (links.directed, links.relation_names) == (False, ("calls", "pays"))


def test_defaults_fill_in_what_nodes_and_edges_leave_out():
    text = FILES["igraph.graphml"].replace('<data key="e_w">7</data>', "")
    text = text.replace('"weight" attr.type="double"/>', '"weight"><default>7</default></key>')
    assert_whole(load(written("toy.graphml", text)))


def test_an_attribute_may_hold_the_ids():
    graph = nx.convert_node_labels_to_integers(multigraph(), label_attribute="account")
    assert_whole(load(Tables(graph, id="account")))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.graphml", FILES["igraph.graphml"][:-30], "as GraphML .*line 9"),
        (
            "a.graphml",
            FILES["igraph.graphml"].replace('"n3"', '"n2"'),
            "two nodes have the id 'n2'",
        ),
        ("a.graphml", GRAPHML + "<graph/><graph/></graphml>", "holds 2 graphs"),
        ("a.gml", FILES["igraph.gml"].replace("target 3", "target 9"), "undefined target 9"),
        ("a.gml", "graph [ ]", "has no nodes"),
        ("a.gexf", "<gexf>", "as GEXF"),
    ],
)
def test_bad_files(name, content, message):
    with pytest.raises(DataError, match=message):
        load(written(name, content))


def test_a_run_on_a_file_takes_columns_and_predicts():
    graph = nx.karate_club_graph()
    nx.set_node_attributes(graph, dict(graph.degree), "degree")
    nx.set_node_attributes(graph, nx.get_node_attributes(graph, "club"), "leak")
    nx.write_gml(graph, "club.gml")
    options = "--model gcn --set epochs=2 --out out --columns label=club ignore=leak"
    main(["run", "club.gml", *options.split()])
    stored = read_table("out/predictions.csv").iloc[:, -1].tolist()
    assert predict("out").iloc[:, -1].tolist() == pytest.approx(stored, abs=1e-4)
    graph.add_node("new", degree=1)
    graph.add_edge("new", 0)
    nx.write_graphml(graph, "grown.graphml")
    assert predict("out", "grown.graphml")["node"].tolist()[-2:] == ["33", "new"]


def test_values_that_miss_their_declared_type_are_read_as_a_tables_are():
    nodes = (f'<node id="n{x}"><data key="a">{x}</data></node>' for x in ("3.0", "NA", "5"))
    Path("typed.graphml").write_text(
        '<graphml><key id="a" for="node" attr.name="age" attr.type="int"/><graph>'
        f'{"".join(nodes)}<edge source="n5" target="nNA"/></graph></graphml>'
    )
    assert load("typed.graphml").features.tolist() == [[3, 0], [4, 1], [5, 0]]
