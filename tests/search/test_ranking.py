import json
import shutil
from pathlib import Path

import pytest

from warmline.search import Document
from warmline.search.evaluation import evaluate, read_queries, read_tools
from warmline.search.models import DEFAULT_MODEL, load_model


def first(index, query, limit=1):
    return [document.name for document in index.search(query, limit)]


def test_a_second_need_gets_a_place_before_more_of_the_first(opened, model):
    index = opened(None, model)
    rainy = [Document(f"rain{n}", "tool", "weather") for n in range(5)]
    index.sync([*rainy, Document("to_post", "tool", "mail")])
    assert first(index, "umbrella inbox", 2) == ["rain0", "to_post"]


def test_a_tool_is_found_by_the_meaning_of_its_name_or_its_arguments(opened, model):
    schema = json.dumps({"properties": {"to": {"description": "an inbox"}, "odd": True}})
    index = opened(None, model)
    index.sync(
        [
            Document("a", "tool", "other: Does things", "not JSON"),
            Document("named", "tool", "sky__getForecast: Does things", "[]"),
            Document("argued", "tool", "send: Does things", schema),
        ]
    )
    assert first(index, "umbrella") + first(index, "letter") == ["named", "argued"]


def test_a_model_s_own_pooling_and_prompts_are_used(model, tmp_path):
    folder = Path(shutil.copytree(model, tmp_path / "model"))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    (folder / "config_sentence_transformers.json").write_text('{"prompts": {"query": "mail "}}')
    embedder = load_model(str(folder))
    assert embedder.embed_query("rain").tolist() == [0, 1, 0, 0]
    assert embedder.embed_passage("rain mail").tolist() == [1, 0, 0, 0]
    assert embedder.id != load_model(model).id


def test_words_alone_match_plain_bm25_on_real_tools(opened, place, public_data):
    index = opened(place)
    index.sync(read_tools(public_data / "retrieval/toole/catalog.jsonl"))
    score = evaluate(index, read_queries(public_data / "retrieval/toole/queries_multi.jsonl"))
    assert score.recall_at_5 >= 0.549


@pytest.fixture(scope="module")
def real_model():
    """Module scope, so that it is fetched into the developer's own cache."""
    load_model(DEFAULT_MODEL)
    return DEFAULT_MODEL


@pytest.mark.embeddings
def test_the_default_model_finds_a_tool_that_shares_no_word(opened, place, real_model):
    index = opened(place, real_model)
    index.sync(
        [
            Document("weather", "tool", "getForecast: Rain and temperature for a city"),
            Document("mail", "tool", "send_mail: Deliver a message"),
            Document("long", "skill", "release: " + "Tag the version and upload it. " * 500),
        ]
    )
    assert first(index, "do I need an umbrella") == ["weather"]
