"""GraphML, GML and GEXF files as NetworkX graphs, with the habits of their writers undone."""

import gzip
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import networkx as nx

from dgl_gsl.data.memory import require_memory
from dgl_gsl.errors import DataError, GslError

_MEMORY_A_BYTE = 30
_GZIP = b"\x1f\x8b"
_GRAPHML = "{http://graphml.graphdrawing.org/xmlns}"
_GRAPHML_TYPES: dict[str | None, Callable[[str], object]] = {
    "boolean": lambda text: ("true", "false", "1", "0").index(text.lower()),
    **dict.fromkeys(("int", "integer", "long"), int),
    **dict.fromkeys(("float", "double"), float),
}
_GML_TOKENS = re.compile(
    r'"[^"]*"|#[^\n]*'
    r"|(?P<opening>\bgraph\s*\[)"
    r"|\bdirected\s+(?P<direction>[01])\b"
    r'|(?P<key>\b(?:Creator|id|source|target)[ \t]+)(?![+-]?\d+[\s\]])(?P<word>[^\s"\[\]]+)'
    r"|(?<![\w.])(?P<mantissa>\d+)(?=[eE][+-]?\d)"
    r"|(?P<special>\b(?:NaN|Inf)\b)"
)
_DAMAGE = (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError, AttributeError)
# The attributes by which a tool is known to have added its drawing, and all of that drawing.
_DRAWINGS = (
    ({"r", "g", "b"}, {"r", "g", "b", "x", "y", "z", "size"}),
    ({"viz"}, {"viz"}),
    ({"graphics"}, {"graphics", "LabelGraphics"}),
)


def read_markup(path: Path, format: str, wanted: Collection[str]) -> tuple[Any, list[str]]:
    """The graph and notices. Attributes that are `wanted` stay as they are."""
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if content.startswith(_GZIP) else content
        require_memory(_MEMORY_A_BYTE * len(content), str(path))
        graph = _READERS[format](content, wanted)
    except GslError:
        raise
    except (nx.NetworkXException, ElementTree.ParseError, *_DAMAGE) as error:
        raise DataError(
            f"{path} cannot be read as {format} ({error}). Correct that, or export it again."
        ) from error
    for owner, rows in (("node", graph.nodes(data=True)), ("edge", graph.edges(data=True))):
        for *_, attributes in rows:
            attributes.update(graph.graph.get(f"{owner}_default", {}) | attributes)
    return graph, _drop_drawing(graph, path, wanted)


def _read_graphml(content: bytes, wanted: Collection[str]) -> Any:
    root = ElementTree.fromstring(content)
    for element in root.iter():
        element.tag = element.tag if element.tag.startswith("{") else _GRAPHML + element.tag
    graphs, keys = root.findall(f"{_GRAPHML}graph"), root.findall(f".//{_GRAPHML}key")
    if len(graphs) != 1:
        raise ValueError(f"it holds {len(graphs)} graphs, and one is needed")
    root[:] = [*keys, *graphs]
    _flatten(graphs[0])
    _simplify_keys(root, keys)
    graph = nx.parse_graphml(ElementTree.tostring(root), force_multigraph=True)
    is_igraphs = any(key.get("id", "").startswith("v_") for key in keys)
    return _by_name(graph, ("id", "name", "_nx_name"), wanted) if is_igraphs else graph


def _flatten(graph: ElementTree.Element) -> None:
    """NetworkX skips nested nodes, merges repeated ids, and refuses a mix of directions."""
    nodes, edges = (list(graph.iter(f"{_GRAPHML}{tag}")) for tag in ("node", "edge"))
    graph[:] = [*graph.findall(f"{_GRAPHML}hyperedge"), *nodes, *edges]
    seen = set()
    for node in nodes:
        if node.get("id") in seen:
            raise ValueError(f"two nodes have the id {node.get('id')!r}")
        seen.add(node.get("id"))
        node.attrib.pop("yfiles.foldertype", None)
        node[:] = node.findall(f"{_GRAPHML}data")
    usual = "true" if graph.get("edgedefault") == "directed" else "false"
    directions = {edge.attrib.pop("directed", usual) for edge in edges}
    graph.set("edgedefault", "directed" if "true" in directions else "undirected")
    for number, edge in enumerate(edges):
        edge.set("id", str(number))


def _simplify_keys(root: ElementTree.Element, keys: list[ElementTree.Element]) -> None:
    """NetworkX lets yEd's drawing overwrite attributes, so only its caption is kept."""
    names = {key.get("attr.name") for key in keys if key.get("for") != "edge"}
    drawn = {key.get("id") for key in keys if key.get("yfiles.type")}
    written = defaultdict(set)
    for data in root.iter(f"{_GRAPHML}data"):
        written[data.get("key")].add(data.text)
        if data.get("key") in drawn:
            caption = data.find(".//{*}NodeLabel")
            data.text, data[:] = None if caption is None else (caption.text or "").strip(), []
    for key in keys:
        if key.attrib.pop("yfiles.type", None) == "nodegraphics":
            key.set("attr.name", "label" if "label" not in names else "caption name")
        key.set("attr.name", key.get("attr.name") or key.get("id", ""))
        if not _have_type(written[key.get("id")], key.get("attr.type")):
            key.set("attr.type", "string")
        key[:] = [default for default in key.findall(f"{_GRAPHML}default") if default.text]
        if key.get("for", "all") == "all":
            key.set("for", "node")


def _have_type(texts: Collection[str | None], type_name: str | None) -> bool:
    """Values that do not, such as NA among numbers, are read as a table's text is."""
    try:
        convert = _GRAPHML_TYPES[type_name]
        for text in filter(None, texts):
            convert(text)
    except (KeyError, ValueError):
        return False
    return True


def _read_gml(content: bytes, wanted: Collection[str]) -> Any:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("latin-1")  # the format's own encoding
    graph = nx.parse_gml(_as_networkx_reads(text).split("\n"), label=None)
    for *_, attributes in graph.edges(data=True):
        attributes.pop("id", None)
        if "value" in attributes and "weight" not in attributes and "value" not in wanted:
            attributes["weight"] = attributes.pop("value")
    for _, attributes in graph.nodes(data=True):  # igraph takes the underscores out of names
        for key in attributes.keys() & {"trainmask", "valmask", "validmask", "testmask"}:
            attributes[key.replace("mask", "_mask")] = attributes.pop(key)
    is_counted = any(list(graph) == list(range(first, first + len(graph))) for first in (0, 1))
    names = ("igraphnxname", "name") if text.startswith('Creator "igraph') else ("label", "name")
    return _by_name(graph, names, wanted) if is_counted else graph


def _as_networkx_reads(gml: str) -> str:
    """NetworkX refuses repeated edges and bare words, and would read 1e-05 as 1."""
    is_directed = any(match["direction"] == "1" for match in _GML_TOKENS.finditer(gml))

    def respelt(match: re.Match[str]) -> str:
        return {
            "opening": f"{match[0]} multigraph 1 directed {is_directed:d} ",
            "direction": "",
            "word": f'{match["key"]}"{match["word"]}"',
            "mantissa": f"{match[0]}.0",
            "special": match[0].upper(),
        }.get(match.lastgroup or "", match[0].replace("\n", " "))

    return _GML_TOKENS.sub(respelt, gml)


def _read_gexf(content: bytes, wanted: Collection[str]) -> Any:
    graph = nx.read_gexf(BytesIO(content))
    edges = [attributes for *_, attributes in graph.edges(data=True)]
    usual = {"weight": 1.0} if any("weight" in attributes for attributes in edges) else {}
    for attributes in edges:
        attributes.pop("id", None)
        attributes.update(usual | attributes)
    return graph


_READERS: dict[str, Callable[[bytes, Collection[str]], Any]] = {
    "GraphML": _read_graphml,
    "GML": _read_gml,
    "GEXF": _read_gexf,
}


def _by_name(graph: Any, candidates: tuple[str, ...], wanted: Collection[str]) -> Any:
    """The writer numbered the nodes, and kept the user's own ids as an attribute."""
    for key in candidates:
        names = dict(graph.nodes(data=key))
        is_own = key not in ("label", "name") or all(isinstance(x, str) for x in names.values())
        if key not in wanted and is_own and len(set(names.values()) - {None, ""}) == len(graph):
            for node, attributes in graph.nodes(data=True):
                attributes["id"] = attributes.pop(key)
                if isinstance(names[node], float) and names[node].is_integer():
                    attributes["id"] = int(names[node])
            return nx.relabel_nodes(graph, dict(graph.nodes(data="id")))
    return graph


def _drop_drawing(graph: Any, path: Path, wanted: Collection[str]) -> list[str]:
    """Positions and colours are no features, and a colour often gives the class away."""
    dropped = set()
    for rows in (graph.nodes(data=True), graph.edges(data=True)):
        present = {key for *_, attributes in rows for key in attributes}
        drawing = {key for signs, keys in _DRAWINGS if signs <= present for key in keys & present}
        for *_, attributes in rows:
            for key in drawing.difference(wanted):
                attributes.pop(key, None)
        dropped |= drawing.difference(wanted)
    for node, attributes in graph.nodes(data=True):
        if attributes.get("label") == str(node) and len(graph) > 2:
            del attributes["label"]  # writers caption a node that has no label by its id
    names = ", ".join(map(repr, sorted(dropped)))
    return [f"{path}: left out {names}, which only say how the graph is drawn."] if dropped else []
