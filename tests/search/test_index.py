"""One suite for both stores."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from tests.support.tiny_model import SYNONYMS, write_tiny_model
from warmline.errors import InputError
from warmline.search import Document
from warmline.search.index import Changes

WEATHER = Document("weather", "tool", "getForecast: Tells whether it will rain", '{"city": 1}')
MAIL = Document("mail", "tool", "send_letter: Delivers a message to the recipients")
BILLING = Document("billing", "skill", "How we write an invoice in the café", "Line one\n")
MAPS = Document("maps", "tool", "route: 查询两地之间的驾车路线")
ALL = [BILLING, MAIL, MAPS, WEATHER]


def names(documents):
    return [document.name for document in documents]


def test_a_new_collection_is_empty(opened, place, model, warnings):
    index = opened(place, model)
    assert (index.documents(), index.search("rain"), warnings) == ([], [], [])


def test_words_are_found_however_they_are_written(opened, place):
    opened(place).sync(ALL)
    index = opened(place)
    assert index.documents() == ALL
    for query in (
        "forecasts",
        "GETFORECAST",
        "get_forecast",
        "raining",
        "\uff52\uff41\uff49\uff4e",
    ):
        assert index.search(query) == [WEATHER], query
    assert index.search("sendLetter") == index.search("the recipient") == [MAIL]
    assert index.search("cafe") == index.search("CAFE\u0301") == [BILLING]
    assert index.search("驾车") == [MAPS]
    assert index.search("how") == [BILLING]
    assert index.search("umbrella") == []


def test_a_rare_word_outweighs_a_common_one(opened, place):
    index = opened(place)
    common = [Document(f"file{n}", "tool", "file file file") for n in range(3)]
    index.sync([*ALL, *common, Document("zip", "tool", "zip one thing")])
    assert names(index.search("zip file", 3)) == ["zip", "file0", "file1"]


@pytest.mark.parametrize("hybrid", [False, True])
def test_search_syntax_is_plain_text(opened, place, model, hybrid):
    index = opened(place, model if hybrid else None)
    index.sync(ALL)
    for query in (
        *(
            '"rain',
            "rain*",
            "NOT rain",
            "rain AND",
            "NEAR(rain, 2)",
            "words:rain",
            "^rain",
            "-rain",
        ),
        *(
            "!rain & (",
            "rain:* <-> |",
            "rain'; DROP TABLE x; --",
            "{rain} %s %(limit)s ?",
            "rain\\",
        ),
        *("rain\0", "rain\ud800", "rain " + " ".join(f"w{n}" for n in range(50_000))),
    ):
        assert index.search(query, 1) == [WEATHER], query[:40]
    for query in ("", "  ", '"', "*", "()"):
        assert index.search(query) == []


def test_any_text_can_be_stored(opened, place, model):
    index = opened(place, model, collection="'; {x} %s \udc80")
    huge = Document("huge", "skill", "x" * 100_000 + " word" * 100_000 + " needle")
    index.sync([Document("a\udc80'", "tool", "rain\0", "\0"), Document("blank", "tool", ""), huge])
    assert index.search("rain", 1) == [Document("a\ufffd'", "tool", "rain\ufffd", "\ufffd")]
    assert huge in index.search("needle")


def test_a_name_clash_is_refused_and_changes_nothing(opened, place):
    index = opened(place)
    index.sync([MAIL, MAIL])
    with pytest.raises(InputError, match="Two different entries are named 'weather'"):
        index.sync([WEATHER, replace(WEATHER, text="other")])
    assert index.documents() == [MAIL]


def test_collections_are_separate(opened, place, model):
    tools, code = opened(place, model), opened(place, model, collection="code")
    tools.sync([WEATHER])
    code.sync([replace(MAIL, name="weather")])
    code.sync([])
    assert (tools.search("umbrella"), code.search("rain")) == ([WEATHER], [])


def test_meaning_finds_what_shares_no_word_and_words_find_what_the_model_lacks(
    opened, place, model
):
    index = opened(place, model)
    index.sync(ALL)
    assert index.search("Do I need an umbrella?", 1) == [WEATHER]
    assert index.search("check my inbox", 1) == [MAIL]
    assert index.search("驾车", 1) == [MAPS]


def test_only_new_texts_are_embedded(opened, place, model):
    def sync(documents):
        reports = [(0, 0)]
        changes = opened(place, model).sync(documents, lambda *report: reports.append(report))
        return changes, reports[-1]

    assert sync(ALL) == (Changes(added=4, changed=0, removed=0), (4, 4))
    assert sync(ALL) == (Changes(0, 0, 0), (0, 0))
    moved = [
        replace(WEATHER, name="sky"),
        replace(BILLING, body="new"),
        replace(MAIL, text="photo"),
    ]
    assert sync(moved) == (Changes(added=1, changed=2, removed=2), (1, 1))
    assert names(opened(place, model).search("umbrella", 1)) == ["sky"]
    assert sync([MAIL])[1] == (1, 1), "the vector of a text that went should have gone too"


def test_an_interrupted_sync_keeps_its_work(opened, place, model):
    def interrupt(done, total):
        raise KeyboardInterrupt

    documents = [Document(str(n), "code", f"rain {n}") for n in range(100)]
    with pytest.raises(KeyboardInterrupt):
        opened(place, model).sync(documents, interrupt)
    index, reports = opened(place, model), []
    assert names(index.search("99", 1)) == ["99"]
    index.sync(documents, lambda *report: reports.append(report))
    assert reports == [(36, 36)]


def test_an_open_index_sees_what_another_wrote(opened, place, model):
    reader, writer = opened(place, model), opened(place, model)
    assert reader.search("umbrella") == []
    writer.sync([MAIL])
    assert reader.search("inbox") == [MAIL]
    writer.sync([WEATHER])
    assert reader.search("umbrella") == [WEATHER]


def test_the_vectors_of_two_models_never_mix(opened, place, model, tmp_path):
    other = write_tiny_model(tmp_path / "other", [("umbrella", "invoice"), *SYNONYMS[1:2]])
    opened(place, model).sync(ALL)
    index = opened(place, other)
    assert (index.search("rain"), index.search("umbrella")) == ([WEATHER], [])
    index.sync(ALL)
    assert index.search("umbrella", 1) == [BILLING]
    copy = write_tiny_model(tmp_path / "copy")
    assert opened(place, copy).search("umbrella", 1) == [WEATHER]


def test_vectors_are_copied_only_for_the_same_text(opened, place, model):
    source = opened(place, model)
    source.sync(ALL)
    index, embedded = opened(None, model), []
    index.store([WEATHER, Document(BILLING.name, "tool", "Take a photo")])
    index.copy_vectors(source)
    index.embed(lambda done, total: embedded.append(total))
    assert embedded == [1]
    assert index.search("umbrella", 1) == [WEATHER]
    assert index.search("picture", 1)[0].name == BILLING.name


def test_many_can_write_and_search_at_once(opened, place, model):
    def work(_):
        index = opened(place, model)
        index.sync(ALL)
        return index.search("umbrella", 1)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[WEATHER]] * 4


def test_any_history_of_syncs_ranks_like_a_fresh_index(opened, place, model):
    chance, index = random.Random(1), opened(place, model)
    words = [word for group in SYNONYMS for word in group]
    for _ in range(8):
        documents = [
            Document(str(n), "code", " ".join(chance.choices(words, k=chance.randint(1, 4))))
            for n in chance.sample(range(30), 20)
        ]
        index.sync(documents)
        fresh = opened(None, model)
        fresh.sync(documents)
        query = " ".join(chance.sample(words, 2))
        assert index.documents() == fresh.documents()
        assert index.search(query) == fresh.search(query)
