"""The queue of turns, against the plain rule that it stands for."""

from hypothesis import given
from hypothesis import strategies as st

from agentcell.notebook.turns.queue import TurnQueue


@given(st.lists(st.sets(st.sampled_from("abc"), min_size=1) | st.integers(0, 9), max_size=40))
def test_a_turn_goes_exactly_when_no_earlier_one_shares_a_thread(actions):
    queue, line = TurnQueue(), []
    for action in actions:
        if isinstance(action, set):
            line.append((queue.join(action), action))
        elif line:
            queue.leave(line.pop(action % len(line))[0])
        for place, (ticket, threads) in enumerate(line):
            assert ticket.done() == all(threads.isdisjoint(earlier) for _, earlier in line[:place])
