from warmline.agent.compaction.checkpoint_text import compose
from warmline.agent.notes.mentions import attachment
from warmline.session.events import Replied, UserMessage
from warmline.wire.messages import Text


def answered(*content):
    return [UserMessage(content), Replied("step", (Text("Done."),), "end", None)]


def test_attached_files_are_named_and_do_not_crowd_out_the_users_words():
    typed = Text("Fix @big.py, and never push.")
    draft = compose("It is fixed.", answered(typed, attachment("big.py", "x = 1\n" * 9000)), [])
    assert draft.problem is None
    assert "never push.\n[attached: big.py]" in draft.text
    assert "x = 1" not in draft.text


def test_the_same_text_pasted_must_be_quoted():
    pasted = answered(Text("Never push.\n" + "x = 1\n" * 9000))
    assert "none of them was quoted" in compose("It is fixed.", pasted, []).problem
    assert compose("> Never push.", pasted, []).problem is None
