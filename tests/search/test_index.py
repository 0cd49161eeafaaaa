from warmline.search import Document, open_index


def test_a_synced_document_is_found(tmp_path):
    index = open_index(tmp_path / "index.db", "tools")
    weather = Document("weather", "tool", "getForecast: tomorrow's rain", "{}")
    index.sync([weather, Document("mail", "tool", "Send a letter")])
    assert index.search('the "forecasts" AND') == [weather]
    index.sync([])
    assert index.documents() == []
