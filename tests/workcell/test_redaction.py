import itertools

from hypothesis import given
from hypothesis import strategies as st

from agentcell import tool
from agentcell.testing import Call
from agentcell.toolsy import Progress, UIAction
from agentcell.workcell.redaction import HARMLESS_START, MASK, Redactor, Sieve, bare_url
from fake_provider import KEY, Fake, FakeChat

SECRETS = ["sk-sk-0123456789abcdef", "sk-sk-0123456789abcdef-and-longer", "token/with+signs=0000"]
fragments = st.builds(lambda secret, length: secret[:length], st.sampled_from(SECRETS), st.integers(1, 40))
texts = st.lists(fragments | st.sampled_from(SECRETS) | st.text("sk- é\n", max_size=4)).map("".join)


def streamed(secrets, text, cuts):
    sieve, edges = Sieve(Redactor(secrets)), [0, *sorted(cuts), max(cuts, default=0) + len(text)]
    return "".join(sieve.feed(text[start:end]) for start, end in itertools.pairwise(edges)) + sieve.flush()


@given(texts)
def test_no_secret_is_left_and_text_and_bytes_agree(text):
    redactor = Redactor(SECRETS)
    masked = redactor.text(text)
    assert not any(secret in masked for secret in SECRETS)
    assert redactor.data(text.encode()) == masked.encode()
    assert redactor.text(masked) == masked


@given(texts, st.lists(st.integers(0, 200)))
def test_however_a_stream_is_cut_only_a_harmless_start_of_a_secret_shows(text, cuts):
    secret = SECRETS[0]
    rest = streamed([secret], text, cuts).split(MASK)
    between = text.split(secret)
    assert len(rest) == len(between)
    for shown, meant in zip(rest, between, strict=True):
        assert shown in [meant + secret[:length] for length in range(HARMLESS_START + 1)]


@given(texts, st.lists(st.integers(0, 200)))
def test_a_stream_shows_none_of_several_secrets(text, cuts):
    assert not any(secret in streamed(SECRETS, text, cuts) for secret in SECRETS)


def test_a_secret_within_another_does_not_uncover_the_rest():
    assert Redactor(SECRETS).text(SECRETS[1]) == MASK


def test_a_short_stand_in_is_left_alone():
    assert Redactor(["test"]).text("A test") == "A test"


def test_a_url_is_shown_without_its_tokens():
    assert bare_url("https://me:secret@example.org/a@b?key=secret") == "https://example.org/a@b"


def test_a_key_is_masked_when_it_comes_letter_by_letter_behind_a_word(make):
    result = make(Fake()).run(">>> [say(letter) for letter in 'glued' + os.environ['FAKE_KEY']]")
    assert KEY[: HARMLESS_START + 1] not in result.text
    assert result.text.endswith(MASK)


def test_a_key_in_the_prompt_or_on_stderr_is_not_kept(make, store):
    result = make(Fake()).thread("main").run(f">>> os.write(2, b'{KEY}')")
    assert result.raw.stderr == MASK
    turn = store.turn(result.id)
    assert KEY not in repr((turn, turn.events, result.transcript.started, store.checkpoint(result.id).files))


def test_a_key_that_passes_through_a_host_tool_is_not_kept(fake_model, make):
    @tool(requires_confirmation=True)
    def use(key: str):
        received.append(key)
        yield Progress(1, 2, key)
        yield UIAction("show", {"key": [key]})
        raise ValueError(key)

    received = []
    fake_model.script(Call("use", {"key": KEY}), "Done.")
    driver = FakeChat(base_url=fake_model.url)
    with make(driver, tools=[use], approve="all").stream("Go") as stream:
        events = list(stream)
    assert received == [KEY]
    assert KEY not in repr(events)
    assert len(stream.result().transcript.steps) == 1


def test_the_secrets_of_mcp_servers_are_masked_and_their_other_settings_are_not(make):
    values = [f"made-up-value-number-{number}" for number in range(4)]
    headers = {"Authorization": f"Bearer {values[0]}", "X-Api-Key": values[1]}
    servers = {
        "remote": {"url": "http://127.0.0.1:1/mcp", "headers": headers},
        "local": {"command": "true", "env": {"SERVICE_TOKEN": values[2], "DATA_FOLDER": values[3]}},
    }
    assert make(Fake(), mcp=servers).run(" ".join(values)).text.split() == [MASK] * 3 + [values[3]]
