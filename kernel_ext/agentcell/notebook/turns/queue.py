"""The queue in which the turns of a thread wait for each other."""

import threading
from collections.abc import Hashable, Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress


class TurnQueue:
    """A line of turns for each thread. A turn may stand in several, as a fork does in two.

    All lines keep one order, so two turns can never wait for each other. It is safe from any thread.
    """

    def __init__(self) -> None:
        self._tickets: dict[Future[None], frozenset[Hashable]] = {}
        self._lock = threading.Lock()

    def join(self, threads: Iterable[Hashable]) -> Future[None]:
        """Return a ticket, which is done once every earlier turn of those threads has left."""
        with self._lock:
            self._tickets[ticket := Future[None]()] = frozenset(threads)
        self._admit()
        return ticket

    def leave(self, ticket: Future[None]) -> None:
        """Give a ticket back, whether or not its turn had come."""
        ticket.cancel()
        with self._lock:
            self._tickets.pop(ticket, None)
        self._admit()

    def _admit(self) -> None:
        with self._lock:
            tickets = list(self._tickets.items())
        taken: set[Hashable] = set()
        for ticket, threads in tickets:
            if taken.isdisjoint(threads):
                with suppress(InvalidStateError):  # It was admitted before, or is leaving.
                    ticket.set_result(None)
            taken |= threads
