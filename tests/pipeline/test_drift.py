import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgl_gsl.cli import main
from dgl_gsl.data import Tables
from dgl_gsl.errors import DataError, DataWarning
from dgl_gsl.pipeline import predict, run
from tests import toy

pytestmark = pytest.mark.filterwarnings(
    "error::dgl_gsl.errors.DataWarning", "ignore:.*gives no edges"
)

TESTS = Path(__file__).resolve().parents[1]
EVERY, EDGES = (pd.read_csv(TESTS.parent / f"datasets/example/{x}.csv") for x in ("nodes", "edges"))
EVERY["share"] = np.random.default_rng(0).beta(2, 5, len(EVERY))
OLD, NEW = EVERY[:560], EVERY[560:]


def tables(nodes, change_edges=lambda edges: edges):
    among = EDGES[EDGES.source.isin(nodes.id) & EDGES.target.isin(nodes.id)]
    return Tables(nodes, change_edges(among))


def trained(data, folder, **options):
    return run(data, "mlp", settings={"epochs": 15}, out=folder, progress=False, **options).folder


@pytest.fixture(scope="module")
def of_tables(tmp_path_factory):
    return trained(tables(OLD), tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize("nodes", [OLD, NEW, EVERY], ids=["known", "new", "grown"])
@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("age_days", lambda x: x / 365),
        ("age_days", lambda x: x + 3000),
        ("share", lambda x: x * 100),
        ("followers", lambda x: x / 1000),
        ("posts_per_day", lambda x: x * np.nan),
    ],
)
def test_a_column_in_other_units_stops_and_is_named_alone(of_tables, nodes, column, change):
    with pytest.raises(DataError, match=f"Column '{column}'.*--allow-drift") as caught:
        predict(of_tables, tables(nodes.assign(**{column: change(nodes[column])})))
    assert str(caught.value).count("Column") == 1


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (tables(OLD.assign(share=OLD.share * 1.6)), "'share': on the same nodes"),
        (tables(OLD[:12].assign(share=OLD.share * 100)), "'share': on the same nodes"),
        (tables(pd.concat([OLD, NEW.assign(age_days=NEW.age_days / 365)])), "on the new nodes"),
        (
            tables(OLD.assign(followers=OLD.age_days, age_days=OLD.followers)),
            "'age_days' holds what column 'followers' held",
        ),
        (tables(OLD.replace("sport", "sports")), "value 'sport'.* no longer"),
        (tables(OLD, lambda edges: edges[:0]), "560 known nodes have 0 links"),
        (tables(NEW, lambda edges: edges[:0]), "440 nodes have 0 links"),
        (tables(OLD, lambda edges: edges[::3]), "The edges"),
        (Tables(OLD), "table of edges, and the new data has none"),
        (tables(OLD, lambda edges: edges.assign(weight=edges.weight * 2)), "The weights"),
        (tables(NEW, lambda edges: edges.assign(weight=edges.weight / 60)), "The weights"),
    ],
)
def test_other_changes_stop_unless_they_are_allowed(of_tables, data, named):
    with pytest.raises(DataError, match=named):
        predict(of_tables, data)
    with pytest.warns(DataWarning) as heard:
        assert len(predict(of_tables, data, allow_drift=True)) == len(data.nodes)
    assert "unlike the run's data" in str(heard[-1].message)


@pytest.mark.parametrize(
    "nodes",
    [
        EVERY,
        NEW,
        NEW[:40],
        EVERY[EVERY.label == "bot"],
        OLD[OLD.age_days < 300],
        OLD.assign(age_days=OLD.age_days + 7, followers=(OLD.followers * 1.05).round()),
        OLD.assign(share=OLD.share.to_numpy()[::-1]),
        OLD.assign(share=OLD.share.mask(OLD.index % 3 == 0)),
        pd.concat([OLD, NEW[:1].assign(followers=np.nan, topic="unheard of", age_days=10**6)]),
    ],
)
def test_ordinary_data_is_scored_with_no_warning(of_tables, nodes):
    assert predict(of_tables, tables(nodes)).node.tolist() == nodes.id.tolist()


def test_a_lone_new_node_and_a_young_group_are_scored_with_a_notice(of_tables):
    with pytest.warns(DataWarning, match="gives no edges"):
        assert len(predict(of_tables, tables(NEW[:1].assign(share=np.nan, topic="other")))) == 1
    young = NEW.assign(age_days=NEW.index % 7 + 1)
    with pytest.warns(DataWarning, match="'age_days': on the new nodes it is mostly 1 to 7"):
        assert len(predict(of_tables, tables(pd.concat([OLD, young])))) == len(EVERY)


def test_wholly_other_links_among_the_same_nodes_are_told(of_tables):
    sorted_alone = tables(OLD, lambda edges: edges.assign(target=np.sort(edges.target)))
    with pytest.warns(DataWarning, match="of the known links remain"):
        predict(of_tables, sorted_alone)


def test_a_run_that_had_no_links_is_given_none():
    trained(Tables(OLD), "run")
    with pytest.raises(DataError, match="the run was trained with none"):
        predict("run", tables(OLD, lambda edges: edges.drop(columns="weight")))


def test_time_may_go_on():
    day = np.arange(len(EVERY))
    nodes = EVERY.assign(joined=np.datetime64("2020-01-01") + day, stamp=1.6e9 + 86400 * day)
    trained(tables(nodes[:560]), "run")
    with pytest.warns(DataWarning, match="'stamp'") as heard:
        predict("run", tables(nodes[560:]))
    assert "joined" not in str(heard[0].message)
    with pytest.raises(DataError, match="'stamp'"):
        predict("run", tables(nodes[560:].assign(stamp=nodes.stamp * 1000)))


def test_a_table_that_lost_most_of_its_repeated_rows_stops():
    def thrice(edges):
        return pd.concat([edges.drop(columns="weight")] * 3)

    trained(tables(OLD, thrice), "run")
    assert len(predict("run", tables(OLD, lambda x: x.drop(columns="weight")))) == len(OLD)
    with pytest.raises(DataError, match="rows, against"):
        predict("run", tables(OLD, lambda x: thrice(x)[: len(x) * 3 // 4]))


def test_arrays_are_checked_and_a_corruptions_links_are_not_missed():
    x, weights = toy.arrays()["features"], np.arange(1, 201)
    trained(toy.dataset(edge_weights=weights), "run", corrupt="add:2")
    for changes, named in [
        ({"features": x * [1, 1, 1, 100, 1, 1]}, "Feature 3: on the same nodes"),
        ({"features": x[::-1] + np.eye(6)[4] * 5}, "Feature 4: it is mostly"),
        ({"features": x[:, [0, 1, 2, 3, 5, 4]]}, "Feature 4 holds what feature 5 held"),
        ({"edge_weights": weights * 1000}, "The weights: on the same links"),
        ({"edge_weights": None}, "The weights: there are none"),
        ({"edges": None, "edge_weights": None}, "have 0 links"),
    ]:
        with pytest.raises(DataError, match=named):
            predict("run", toy.dataset(**{"edge_weights": weights, **changes}))
    for features in (x, x[::-1].copy()):
        assert len(predict("run", toy.dataset(features=features, edge_weights=weights))) == len(x)


def test_a_released_run_is_checked_by_what_it_stored(capsys):
    folder = TESTS / "released/stored/finished/gcn-tables"
    shutil.copytree(TESTS / "released/stored/data/grown", "grown")
    nodes, edges = (pd.read_csv(f"grown/{name}.csv") for name in ("nodes", "edges"))
    for data, named in [
        (Tables(nodes.assign(age=nodes.age * 12), edges), "Column 'age'"),
        (Tables(nodes, edges.assign(weight=edges.weight * 100)), "The weights"),
        (Tables(nodes, edges[:0]), "have 0 links"),
    ]:
        with pytest.raises(DataError, match=named):
            predict(folder, data)
    edges[:0].to_csv("grown/edges.csv", index=False)
    main(["predict", str(folder), "grown", "--out", "scores.csv", "--allow-drift"])
    assert capsys.readouterr().err.count("Note: Scored, though unlike the run's data.") == 1
    assert len(pd.read_csv("scores.csv")) == len(nodes)
