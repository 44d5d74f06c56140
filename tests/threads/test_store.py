"""What `SQLStore` does on any database."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from agentcell import ResumeError, SQLStore, StoreError, ThreadBusyError, UsageError, UserMessage
from agentcell.threads import lease_holder, schema
from stored import append, files, new_turn, sql

INSTANT = 1e-9


def test_an_empty_store(store):
    assert (store.threads(), store.head("main"), store.turns("main"), store.tagged("x")) == ([], None, [], [])
    assert store.forget("main") is False
    for read in (store.turn, store.lineage):
        with pytest.raises(StoreError, match="no turn 'absent'"):
            read("absent")


def test_turns_form_a_tree_that_another_handle_sees(store, url):
    first, second = append(store, metadata={"a": [1]}), append(store, tag="cell")
    store.name("branch", first.id)
    third = append(store, "branch", tag="cell")
    other = SQLStore(url)
    assert other.lineage(second.id) == other.turns("main") == [first, second]
    assert other.lineage(third.id) == [first, third]
    assert other.tagged("cell") == [second, third]
    assert [(info.name, info.head) for info in other.threads()] == [("branch", third.id), ("main", second.id)]


def test_a_turn_without_a_lease_moves_nothing(store):
    first = append(store)
    store.commit(failed := new_turn(parent=first.id, error="Boom"), None, None)
    assert (store.head("main"), store.turns("main")) == (first.id, [first, failed])
    with pytest.raises(ResumeError, match="no checkpoint"):
        store.checkpoint(failed.id)


def test_names_are_opaque(store):
    names = ["a", "A", "a ", "a/b", "a%", "'; DROP TABLE agentcell_turns; --", "é", "e\u0301", "🐧" * 500]
    heads = {name: append(store, name).id for name in names}
    assert {name: store.head(name) for name in names} == heads


def test_the_longest_name_fits_even_if_it_does_not_compress(store):
    name = random.Random(0).randbytes(2000).hex()
    turn = append(store, name)
    assert (store.head(name), store.turns(name)) == (turn.id, [turn])


def test_answers_are_kept_by_key_until_they_are_replaced_or_forgotten(store, url):
    store.keep_answers({"a": "old", "b": ""})
    store.keep_answers({"a": "\0 🐧"})
    store.keep_answers({})
    assert SQLStore(url).answers(["a", "b", "c"]) == {"a": "\0 🐧", "b": ""}
    sql(url, "UPDATE agentcell_answers SET created = 0 WHERE key = 'b'")
    assert store.forget_answers(datetime(2000, 1, 1, tzinfo=UTC)) == 1
    assert (list(store.answers(["a", "b"])), store.answers([])) == (["a"], {})


def test_a_taken_name_moves_only_when_asked_to(store):
    first, second = append(store), append(store)
    with pytest.raises(UsageError, match="already is a thread 'main'"):
        store.name("main", first.id)
    with pytest.raises(StoreError, match="no turn"):
        store.name("main", "absent", replace=True)
    store.name("main", first.id, replace=True)
    assert (store.head("main"), store.turn(second.id)) == (first.id, second)


def test_a_rename_takes_along_all_that_was_asked(store):
    first = append(store)
    store.commit(failed := new_turn(parent=first.id, error="Boom"), None, None)
    store.rename("main", "new")
    assert [(info.name, info.head) for info in store.threads()] == [("new", first.id)]
    assert (store.turns("main"), store.turns("new")) == ([], [first, failed])


def test_a_rename_touches_no_name_that_is_taken_or_busy(store):
    first, other = append(store), append(store, "other")
    with pytest.raises(UsageError, match="already is a thread 'other'"):
        store.rename("main", "other")
    for busy in ("new", "main"):
        lease = store.acquire(busy)
        with pytest.raises(ThreadBusyError, match=f"{busy!r} is busy"):
            store.rename("main", "new")
        store.release(lease)
    assert {info.name: info.head for info in store.threads()} == {"main": first.id, "other": other.id}


def test_descendants_are_found_in_every_thread(store):
    first, second = append(store), append(store)
    store.name("branch", first.id)
    forked, _, third = append(store, "branch"), append(store, "unrelated"), append(store)
    assert store.descendants(first.id) == [first, second, forked, third]
    assert (store.descendants(second.id), store.descendants("absent")) == ([second, third], [])


def test_files_may_grow_shrink_change_go_and_come_back(store):
    contents = [b"ab", b"abcd", b"abcd", b"a", b"xyz", b"", b"\0\xff", None, b"\0\xff+"]
    checkpoints = [files(same=b"=") if each is None else files(same=b"=", log=each) for each in contents]
    turns = [append(store, checkpoint=checkpoint) for checkpoint in checkpoints]
    assert [store.checkpoint(turn.id) for turn in turns] == checkpoints


def test_a_turn_stores_only_what_it_added(store, url):
    log = random.Random(0).randbytes(200_000)
    for end in range(20_000, len(log) + 1, 20_000):
        append(store, checkpoint=files(log=log[:end]))
    assert sql(url, "SELECT sum(length(data)) FROM agentcell_pieces")[0][0] < len(log) * 1.01


def test_a_commit_that_fails_leaves_nothing(store, url):
    first = append(store)
    lease = store.acquire("main")
    with pytest.raises(StoreError, match="no turn"):
        store.commit(new_turn(parent="absent"), files(log=b"x"), lease)
    with pytest.raises(StoreError):
        store.commit(replace(first, parent=first.id), files(log=b"x"), lease)
    with pytest.raises(StoreError, match="cannot be stored"):
        store.commit(new_turn(prompt="\ud800"), files(log=b"x"), lease)
    assert (store.turns("main"), sql(url, "SELECT turn FROM agentcell_pieces")) == ([first], [])
    store.commit(second := new_turn(parent=first.id), files(), lease)
    assert store.head("main") == second.id


def test_a_held_thread_is_busy_for_every_writer_and_open_to_readers(store, url):
    first, lease, other = append(store), store.acquire("main"), SQLStore(url)
    for write in (other.acquire, other.forget, lambda name: other.name(name, None, replace=True)):
        with pytest.raises(ThreadBusyError, match=r"'main' is busy: process \d+ on .* fork the thread"):
            write("main")
    other.name("branch", other.head("main"))
    assert append(other, "branch").parent == first.id
    store.release(lease)
    assert append(other).parent == first.id


def test_of_many_threads_one_gets_the_lease(url):
    def attempt(_):
        try:
            return SQLStore(url).acquire("main")
        except ThreadBusyError:
            return None

    with ThreadPoolExecutor(8) as pool:
        assert sum(map(bool, pool.map(attempt, range(16)))) == 1


def test_a_writer_that_was_taken_over_is_fenced_off(store, url):
    stale = SQLStore(url, lease_seconds=INSTANT).acquire("main")
    live = store.acquire("main")
    for write in (lambda: store.renew(stale), lambda: store.commit(new_turn(), files(), stale)):
        with pytest.raises(ThreadBusyError, match="took over"):
            write()
    store.release(stale)
    assert store.turns("main") == []
    store.commit(turn := new_turn(), files(), live)
    assert store.head("main") == turn.id


def test_a_lease_says_where_its_thread_stands(store):
    turn = append(store)
    assert (store.acquire("main").head, store.acquire("new").head) == (turn.id, None)


def test_a_lease_moves_its_own_thread_once(store):
    lease = store.acquire("main")
    with pytest.raises(UsageError, match="cannot move 'other'"):
        store.commit(new_turn("other"), files(), lease)
    store.commit(new_turn(), files(), lease)
    with pytest.raises(ThreadBusyError):
        store.commit(new_turn(), files(), lease)


def test_a_lapsed_lease_that_nobody_took_can_be_renewed_and_used(store, url):
    lease = SQLStore(url, lease_seconds=INSTANT).acquire("main")
    store.renew(replace(lease, seconds=600))
    with pytest.raises(ThreadBusyError):
        store.acquire("main")
    store.commit(turn := new_turn(), files(), lease)
    assert store.head("main") == turn.id


@pytest.mark.parametrize(
    ("difference", "free"),
    [
        ({"pid": 2**22 + 1}, True),
        ({"started": 1.0}, True),
        ({"pid": 2**22 + 1, "host": "elsewhere"}, False),
        ({"pid": 2**22 + 1, "namespace": "another container"}, False),
    ],
    ids=["ended", "its id was reused", "on another machine", "in another container"],
)
def test_only_a_holder_that_is_certainly_dead_loses_its_lease_early(store, url, difference, free):
    SQLStore(url, lease_seconds=600).acquire("main")
    sql(
        url,
        "UPDATE agentcell_leases SET holder = :to",
        to=json.dumps(lease_holder.this_process() | difference),
    )
    if not free:
        with pytest.raises(ThreadBusyError):
            store.acquire("main")
        sql(url, "UPDATE agentcell_leases SET expires = 0")
    assert store.acquire("main").thread == "main"


def test_forget_keeps_what_a_fork_needs_until_the_fork_goes(store, url):
    first, second = (append(store, checkpoint=files(log=log)) for log in (b"a", b"ab"))
    store.name("branch", first.id)
    third = append(store, "branch", files(log=b"ac"))
    assert store.forget("main") is True
    with pytest.raises(StoreError, match="may have been forgotten"):
        store.turn(second.id)
    assert (store.lineage(third.id), store.checkpoint(third.id)) == ([first, third], files(log=b"ac"))
    namesake = append(store)
    assert store.turns("main") == [namesake]
    store.forget("branch")
    assert sql(url, "SELECT id FROM agentcell_turns") == [(namesake.id,)]
    assert sql(url, "SELECT turn FROM agentcell_pieces") == []


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE agentcell_pieces SET data = :junk WHERE turn = :first",
        "UPDATE agentcell_pieces SET sha256 = :junk WHERE turn = :second",
        "UPDATE agentcell_pieces SET kept = 0",
        "DELETE FROM agentcell_pieces WHERE turn = :first",
        "DELETE FROM agentcell_pieces WHERE turn = :second",
        "UPDATE agentcell_turns SET checkpoint = '{'",
        "UPDATE agentcell_turns SET checkpoint = '[]'",
        "UPDATE agentcell_turns SET checkpoint = '7'",
    ],
)
def test_a_damaged_checkpoint_is_never_handed_out(store, url, damage):
    first, second = (append(store, checkpoint=files(log=log)) for log in (b"a", b"ab"))
    sql(url, damage, junk=b"junk", first=first.id, second=second.id)
    with pytest.raises(ResumeError, match="damaged"):
        store.checkpoint(second.id)
    assert store.lineage(second.id) == [first, second]


def test_a_damaged_turn_names_the_one_to_go_on_from(store, url):
    first, second = append(store), append(store)
    sql(url, "UPDATE agentcell_turns SET body = :junk WHERE id = :id", junk=b"junk", id=second.id)
    with pytest.raises(StoreError, match=f"{second.id} is damaged. Fork at the turn before it, {first.id}"):
        store.lineage(second.id)
    assert store.forget("main")


def test_a_store_from_a_newer_version_is_refused_even_if_it_was_open_before(store, url):
    first = append(store)
    sql(url, "UPDATE agentcell_version SET number = number + 2")
    for handle in (SQLStore(url), store):
        for call in (handle.head, handle.acquire, handle.forget):
            with pytest.raises(StoreError, match="Upgrade agentcell, or use another store"):
                call("main")
    sql(url, "UPDATE agentcell_version SET number = number - 2")
    assert store.turns("main") == [first]


def test_a_store_that_names_no_version_is_refused(store, url):
    append(store)
    sql(url, "DELETE FROM agentcell_version")
    with pytest.raises(StoreError, match="names no format"):
        SQLStore(url).threads()


def test_a_store_keeps_format_1_until_a_turn_needs_format_2(store, url):
    turns, formats = [], []
    for fields in ({}, {"events": (UserMessage("Use a log scale."),)}, {}):
        turns.append(append(store, **fields))
        formats += sql(url, "SELECT number FROM agentcell_version")
    assert (formats, SQLStore(url).turns("main")) == ([(1,), (2,), (2,)], turns)


def test_migrations_run_once_and_all_or_nothing(store, url, monkeypatch):
    first, known = append(store), schema._MIGRATIONS

    def step(connection):
        connection.exec_driver_sql("ALTER TABLE agentcell_threads ADD COLUMN colour TEXT")

    monkeypatch.setattr(schema, "_MIGRATIONS", (*known, step, step))
    with pytest.raises(StoreError):
        SQLStore(url).threads()
    assert sql(url, "SELECT number FROM agentcell_version") == [(1,)]
    monkeypatch.setattr(schema, "_MIGRATIONS", (*known, step))
    assert SQLStore(url).turns("main") == SQLStore(url).turns("main") == [first]
    assert sql(url, "SELECT number, colour FROM agentcell_version, agentcell_threads") == [
        (len(known) + 2, None)
    ]


@pytest.mark.parametrize("seconds", [0, -1, None, "30"])
def test_a_lease_must_last(url, seconds):
    with pytest.raises(UsageError, match="lease_seconds"):
        SQLStore(url, lease_seconds=seconds)
