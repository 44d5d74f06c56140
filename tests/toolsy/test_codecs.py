import datetime
import itertools
import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from agentcell.errors import UsageError
from agentcell.toolsy import (
    Call,
    CallContext,
    CallParser,
    Chunk,
    Outcome,
    Pause,
    Progress,
    Registry,
    StateCodec,
    ToolError,
    dump_history,
    load_history,
    tool,
    truncate,
)
from support import cases

SNAPSHOT = Path(__file__).with_name("snapshot_v1.json").read_text()
HISTORY = Path(__file__).with_name("history_v1.json").read_text()

quick = settings(max_examples=cases(60), derandomize=True, database=None, deadline=None)
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
values = st.recursive(scalars, lambda x: st.lists(x) | st.dictionaries(st.text(), x), max_leaves=6)
objects = st.dictionaries(st.text(), values, max_size=3)


@st.composite
def damaged(draw, text):
    start = draw(st.integers(0, len(text)))
    return text[:start] + draw(st.text(max_size=3)) + text[start + draw(st.integers(0, 9)) :]


class Cart(BaseModel):
    items: list[str]
    due: datetime.date


CART = Cart(items=["tea"], due=datetime.date(2020, 1, 2))


@tool
def shop():
    """Buy things."""


def shopping(codecs=None, tools=(shop,)):
    return Registry(tools).session(codecs={"cart": Cart} if codecs is None else codecs)


class TestSnapshots:
    def test_version_1_reads_and_is_what_is_written(self):
        session = shopping()
        session.state["stale"] = 1
        session.import_snapshot(SNAPSHOT)
        assert session.state == {"cart": CART, "note": {"gift": True}}
        assert json.loads(session.export_snapshot()) == json.loads(SNAPSHOT)

    @quick
    @given(objects, st.builds(Cart))
    def test_round_trip(self, plain, cart):
        first, second = shopping(), shopping()
        first.state.update(plain | {"cart": cart})
        second.import_snapshot(first.export_snapshot().encode())
        assert second.state == first.state

    @quick
    @given(damaged(SNAPSHOT))
    def test_import_is_all_or_nothing(self, text):
        session = shopping()
        session.state["before"] = 1
        try:
            session.import_snapshot(text)
        except ToolError:
            assert session.state == {"before": 1}
        else:
            assert session.state.keys() == json.loads(text)["state"].keys()

    @pytest.mark.parametrize(
        ("text", "codecs", "code"),
        [
            (SNAPSHOT.replace('"version": 1', '"version": 2'), None, "SNAPSHOT_INVALID"),
            (SNAPSHOT.replace('"version": 1', '"version": true'), None, "SNAPSHOT_INVALID"),
            (SNAPSHOT.replace("2020-01-02", "soon"), None, "SNAPSHOT_INVALID"),
            (SNAPSHOT.replace('{"items": ["tea"], "due": "2020-01-02"}', "null"), None, "SNAPSHOT_INVALID"),
            (SNAPSHOT.replace("shop", "other"), None, "TOOLS_CONTRACT_MISSING"),
            (SNAPSHOT, {"cart": StateCodec(Cart, version=2)}, "SNAPSHOT_INVALID"),
            (SNAPSHOT, {"cart": Cart, "user": StateCodec(str, required=True)}, "SNAPSHOT_INVALID"),
            (SNAPSHOT, {}, "STATE_CODEC_MISSING"),
            ("[" * 9999, None, "SNAPSHOT_INVALID"),
            (None, None, "SNAPSHOT_INVALID"),
        ],
        ids=range(10),
    )
    def test_refusals_change_nothing(self, raises_code, text, codecs, code):
        session = shopping(codecs)
        session.state["before"] = 1
        with raises_code(code):
            session.import_snapshot(text)
        assert session.state == {"before": 1}

    def test_editing_a_description_spoils_no_snapshot(self):
        session = shopping(tools=[shop.replace(description="Reworded.")])
        session.import_snapshot(SNAPSHOT)
        assert session.state["cart"] == CART

    @pytest.mark.parametrize("value", [None, "cart", {"items": []}])
    def test_a_typed_key_refuses_other_values(self, raises_code, value):
        session = shopping()
        with raises_code("STATE_INVALID"):
            session.state["cart"] = value
        assert session.state == {}

    @pytest.mark.parametrize("value", [CART, (1, 2), {1: 2}, float("nan")])
    def test_export_refuses_what_would_come_back_changed(self, value):
        session = shopping()
        session.state["loose"] = value
        with pytest.raises(ToolError, match="loose"):
            session.export_snapshot()

    def test_export_notices_a_value_spoiled_in_place(self, raises_code):
        session = shopping({"counts": list[int]})
        session.state.setdefault("counts", []).append("one")
        with raises_code("STATE_INVALID"):
            session.export_snapshot()

    def test_any_class_can_have_a_codec(self):
        with pytest.raises(UsageError, match="encode and decode"):
            StateCodec(pd.DataFrame)
        codec = StateCodec(pd.DataFrame, encode=lambda frame: frame.to_dict("list"), decode=pd.DataFrame)
        first, second = shopping({"table": codec}), shopping({"table": codec})
        first.state["table"] = pd.DataFrame({"a": [1, 2]})
        second.import_snapshot(first.export_snapshot())
        assert second.state["table"].equals(first.state["table"])


class TestHistory:
    names = st.text(min_size=1)
    calls = st.builds(Call, names, objects | st.text(), id=names)
    chunks = st.builds(Chunk, st.text() | st.binary(), st.none() | names)
    outcomes = st.builds(Outcome, names, names, st.lists(chunks, max_size=3).map(tuple))

    def test_version_1_reads_and_is_what_is_written(self):
        call, success, failure = entries = load_history(HISTORY)
        assert call == Call("plot", {"n": 1}, id="c1")
        assert (success.chunks[0].data, success.decode(list), success.completion) == (b"\x89PNG", [1], "halt")
        assert (failure.error.code, failure.error.retryable, failure.error.fixable) == ("BUSY", True, ("n",))
        assert json.loads(dump_history(entries)) == json.loads(HISTORY)

    @quick
    @given(st.lists(calls | outcomes, max_size=4))
    def test_round_trip(self, entries):
        assert load_history(dump_history(entries)) == entries

    def test_only_what_a_model_saw_is_kept(self):
        call = Call("a", id="1", attachments=[Chunk("file")], context=CallContext("ada"))
        outcome = Outcome("a", "1", tuple(map(Chunk.of, [Progress(1), "said", Pause("wait")])))
        assert load_history(dump_history([call, outcome])) == [
            Call("a", id="1"),
            Outcome("a", "1", (Chunk("said"),)),
        ]

    @quick
    @given(damaged(HISTORY))
    def test_damage_gives_no_other_kind_of_error(self, text):
        try:
            result = len(load_history(text))
        except ToolError as error:
            result = error.code
        assert result in (3, "HISTORY_INVALID")

    @pytest.mark.parametrize(("old", "new"), [('n": 1', 'n": 2'), ("iVBORw==", "é"), ('"call"', '"cal"')])
    def test_refusals(self, raises_code, old, new):
        with raises_code("HISTORY_INVALID"):
            load_history(HISTORY.replace(old, new))


class TestCallParser:
    @quick
    @given(objects, st.booleans(), st.data())
    def test_any_split_gives_the_same_call(self, arguments, ascii_only, data):
        text = json.dumps(arguments, ensure_ascii=ascii_only)
        cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
        parser = CallParser("go")
        parser.feed(id="c1", name="go")
        for start, end in itertools.pairwise([0, *cuts, len(text)]):
            parser.feed(text[start:end], id=data.draw(st.sampled_from([None, "c1"])))
        assert parser.finish() == Call("go", text, id="c1")

    @quick
    @given(objects, st.data())
    def test_a_call_that_is_cut_short_or_runs_on_is_refused(self, arguments, data):
        text = json.dumps(arguments)
        for bad in (text[: data.draw(st.integers(0, len(text) - 1))], text + "{}", f"[{text}]"):
            parser = CallParser()
            parser.feed(bad, name="go")
            with pytest.raises(ToolError, check=lambda error: error.code == "SCHEMA_INVALID"):
                parser.finish()

    def test_a_character_may_be_split_between_fragments(self):
        parser = CallParser()
        parser.feed('{"x": "\ud83d', name="go")
        parser.feed('\ude00"}')
        assert json.loads(parser.finish().arguments) == {"x": "😀"}

    @pytest.mark.parametrize("piece", [{"id": "c2"}, {"name": "other"}, {"fragment": " " * 5_000_000}])
    def test_a_refused_fragment_changes_nothing(self, raises_code, piece):
        parser = CallParser()
        parser.feed("{", id="c1", name="go")
        with raises_code("SCHEMA_INVALID"):
            parser.feed(**{"fragment": "junk"} | piece)
        parser.feed("}")
        assert parser.finish() == Call("go", id="c1")

    def test_the_expected_tool_must_be_named(self, raises_code):
        parser = CallParser("go")
        parser.feed("{}")
        with raises_code("SCHEMA_INVALID"):
            parser.feed(name="stop")
        with raises_code("SCHEMA_INVALID"):
            parser.finish()


class TestTruncate:
    @quick
    @given(st.text(max_size=60), st.integers(0, 80))
    def test_it_fits_keeps_a_prefix_and_says_that_it_cut(self, text, limit):
        cut = truncate(text, limit)
        assert len(cut.encode()) <= limit
        assert truncate(cut, limit) == cut
        if len(text.encode()) <= limit:
            assert cut == text
        else:
            mark = "\n[truncated]" if limit >= 12 else "..."[:limit]
            assert cut.endswith(mark)
            assert text.startswith(cut.removesuffix(mark))
            assert len(cut.encode()) > limit - 4

    def test_edges(self):
        assert truncate("😀" * 9, 19) == "😀\n[truncated]"
        assert truncate("a\ud800", 9) == "a?"
        with pytest.raises(UsageError):
            truncate("a", -1)
