import json
import sys
from types import SimpleNamespace

import pyarrow as pa
import pytest
import torch

from dgl_gsl.errors import SettingError
from dgl_gsl.features.sentences import embed_sentences

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["A dog barks.", "", "Interest rates rose.", "The puppy is howling.", None, "A dog barks."]


@pytest.fixture(scope="module")
def library():
    return pytest.importorskip("sentence_transformers", reason="the extra `text` is not installed")


@pytest.fixture(scope="module")
def reference(library):
    try:
        return library.SentenceTransformer(MODEL, device="cpu")
    except OSError as error:
        pytest.skip(f"{MODEL} cannot be fetched: {error}")


def test_a_model_by_name_or_folder_embeds_each_row(reference, tmp_path):
    before = torch.get_rng_state()
    found = embed_sentences(pa.array(TEXTS), MODEL, "cpu")
    assert torch.equal(torch.get_rng_state(), before)

    filled = [0, 2, 3, 5]
    expected = reference.encode([TEXTS[i] for i in filled], convert_to_tensor=True)
    torch.testing.assert_close(found[filled], expected)
    assert not found[[1, 4]].any()
    assert found[0] @ found[3] > found[0] @ found[2] + 0.2

    reference.save(str(tmp_path), create_model_card=False)
    torch.testing.assert_close(embed_sentences(TEXTS, tmp_path), found)
    assert embed_sentences([], tmp_path).shape == (0, 384)


def test_a_models_own_code_is_not_run(library, tmp_path):
    mark = tmp_path / "ran"
    (tmp_path / "own.py").write_text(f"open({str(mark)!r}, 'w').close()\nclass Own: ...\n")
    modules = [{"idx": 0, "name": "0", "path": "", "type": "own.Own"}]
    (tmp_path / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(SettingError, match="code of its own, which is never run"):
        embed_sentences(TEXTS, tmp_path)
    assert not mark.exists()


def test_a_folder_with_no_model_is_named(library, tmp_path):
    with pytest.raises(SettingError, match=rf"{tmp_path.name}' cannot be loaded.*Give a folder"):
        embed_sentences(TEXTS, tmp_path)


def test_a_missing_folder_is_not_sought_on_the_hub(tmp_path):
    with pytest.raises(SettingError, match="absent' is no folder"):
        embed_sentences(TEXTS, tmp_path / "absent")


def _not_found(*_, **__):
    raise OSError("someone/absent is not a valid model identifier\nIf it is private, log in.")


@pytest.mark.parametrize(
    ("installed", "message"),
    [
        (None, r'needs sentence-transformers.*pip install "\.\[text\]"'),
        (SimpleNamespace(__version__="5.1.0"), r"6 or later, and 5\.1\.0 is installed"),
        (
            SimpleNamespace(__version__="6.0.0", SentenceTransformer=_not_found),
            r"'someone/absent' cannot be loaded: .* identifier\. Check its name",
        ),
    ],
)
def test_what_is_missing_is_named(monkeypatch, installed, message):
    monkeypatch.setitem(sys.modules, "sentence_transformers", installed)
    with pytest.raises(SettingError, match=message):
        embed_sentences(TEXTS, "someone/absent")
