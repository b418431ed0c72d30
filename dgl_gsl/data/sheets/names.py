"""The headers that tables usually have, and what they suggest."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
# The headers of a saved row index.
ROW_LABELS = ("", "unnamed: 0", "index level 0")
_IDS = ("id", "nodeid", "node", "nodes", "nid", "vertex", "vertexid", "nodename")
_END_WORDS = (
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("src", "trg"),
    ("source", "destination"),
    ("source", "dest"),
    ("origin", "destination"),
    ("origin", "dest"),
    ("start", "end"),
    ("head", "tail"),
    ("sender", "receiver"),
    ("sender", "recipient"),
    ("parent", "child"),
    ("follower", "followee"),
    ("follower", "followed"),
    ("citing", "cited"),
    ("ego", "alter"),
    ("row", "col"),
)
_END_LETTERS = (("u", "v"), ("i", "j"), ("a", "b"), ("1", "2"), ("0", "1"))


def words_of(header: str) -> list[str]:
    """FromNodeId, from_node_id and :FROM-NODE-ID have the same words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def first_of(headers: Iterable[str], usual: Sequence[str]) -> str | None:
    """The header that is the earliest of the `usual` names, which are written without gaps."""
    by_name = {"".join(words_of(header)): header for header in headers}
    return next((by_name[name] for name in usual if name in by_name), None)


def usual_id(headers: Sequence[str], kind: str = "") -> str | None:
    """In a table of the `kind` users, that may be user_id."""
    likely = [*headers[:1], *filter(is_id_header, headers)]
    own = (header for header in likely if noun_of(header) == noun_of(kind) != "")
    return first_of(headers, _IDS) or next(own, None)


def usual_ends(headers: Iterable[str]) -> tuple[str, str] | None:
    """Two headers that differ in one word, as from_id and to_id do, or node1 and node2.

    Such pairs also head other things (start_date, x1), so the weaker ones must come first.
    """
    named = [(header, words_of(header)) for header in headers if words_of(header)][:8]
    pairs = [(a, b) for a, b in combinations(named, 2) if len(a[1]) == len(b[1])]
    for wanted in (*_END_WORDS, *_END_LETTERS):
        for (one, one_words), (other, other_words) in pairs:
            differing = [(a, b) for a, b in zip(one_words, other_words, strict=True) if a != b]
            has_letters = any(map(str.isalpha, one_words)) and not NUMBER.fullmatch(one.strip())
            shared = set(one_words) & set(other_words)
            leads = (one, other) == (named[0][0], named[1][0]) and has_letters
            is_about_nodes = shared <= {"id", "node", "name", "vertex", "address"}
            if leads or (is_about_nodes and (shared or wanted in _END_WORDS[:9])):
                if differing == [wanted]:
                    return one, other
                if differing == [wanted[::-1]] and wanted in _END_WORDS:
                    return other, one
    return None


def names_nodes(cell: str) -> bool:
    """As node1 and id_1 do, which are usual both as headers and as ids."""
    return not {"node", "id", "vertex"}.isdisjoint(words_of(cell))


def noun_of(name: str) -> str:
    """What a header or a file is about: userId, user_id and users all give user."""
    noun = "".join(word for word in words_of(name) if word not in ("id", "ids", "node", "nodes"))
    return re.sub(r"(ies|ie|y|s)$", "", noun)


def is_id_header(header: str) -> bool:
    return words_of(header)[-1:] == ["id"]
