"""The estimate of what a whole table would take, from a trial on a sample of it."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import anyio.to_thread
from pydantic import BaseModel

from agentcell._text import dollars, plural
from agentcell.agents.batch.progress import duration
from agentcell.agents.batch.reuse.answer_cache import AnswerCache, note_key
from agentcell.agents.batch.rows import Row, Rows
from agentcell.driver import Usage

_WITH_VENDOR = re.compile(r"([a-z-]+):(.+)")


def priced_name(named: str | None, reported: str | None) -> str | None:
    """Return the name to look a price up by. A provider's own resolves an alias, but lacks the vendor."""
    return named if named and _WITH_VENDOR.fullmatch(named) else reported or named


class Pace(NamedTuple):
    """How many rows go at once."""

    rows_per_request: float
    concurrency: int

    def given(self, rows: Sequence[Row]) -> "Pace":
        """Return the mean pace for rows like these, of which those with images go alone."""
        if not (alone := sum(bool(row.images) for row in rows)):
            return self
        requests = alone + (len(rows) - alone) / self.rows_per_request
        return Pace(len(rows) / requests, self.concurrency)

    def rounds(self, rows: int) -> int:
        """Return how often all requests at once must be made for some rows."""
        return math.ceil(rows / (self.rows_per_request * self.concurrency))


class Trial(BaseModel, frozen=True, defer_build=True):
    """The measurements of the rows that a sample sent. It is stored, so a repeated sample has an estimate."""

    rows: int
    requests: int
    usage: Usage
    round_seconds: float
    model: str | None
    scripted: bool


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimate:
    """An estimate of what it would take to send every row. `str` gives it in a sentence."""

    rows: int
    """The rows of the whole table."""
    measured: int
    """The rows that were sent to find it."""
    tokens: int | None
    """In and out. `None` if the provider reports none."""
    cost: float | None
    """In US dollars. `None` if the model's price is not known."""
    seconds: float
    pricing: str
    """Where the price comes from, or why there is none."""
    scripted: bool
    """Whether it was measured on a `ScriptedModel`."""

    def __str__(self) -> str:
        amounts = [
            "" if self.tokens is None else f"{_rounded(self.tokens):,} tokens",
            "" if self.cost is None else dollars(self.cost),
            duration(self.seconds),
        ]
        basis = f"{self.measured:,} sent{' to a scripted model' * self.scripted}"
        listed = ", ".join(filter(None, amounts))
        return f"Estimate for all {plural(self.rows, 'row')}, from {basis}: about {listed} ({self.pricing})."

    def __repr__(self) -> str:
        return f"<{self}>"


async def estimate_for(
    rows: Rows, measure: Callable[[Pace], Trial | None], pace: Pace, cache: AnswerCache | None
) -> Estimate | None:
    """Return the estimate for a sample's table, from its trial or from a larger one of it in the store."""
    specimens = await anyio.to_thread.run_sync(rows.specimens)
    pace = pace.given(specimens)
    trial = measure(pace)
    if cache:
        table = rows.population, [row.content for row in specimens]
        key = note_key("trial", cache.question, table, pace.rows_per_request)
        earlier = Trial.model_validate_json(text) if (text := await cache.note(key)) else None
        if earlier and not (trial and trial.rows >= earlier.rows):
            trial = earlier
        elif trial:
            await cache.keep({key: trial.model_dump_json()})
    return await anyio.to_thread.run_sync(_extrapolate, trial, rows.population, pace) if trial else None


def _extrapolate(trial: Trial, rows: int, pace: Pace) -> Estimate:
    factor, tokens = rows / trial.rows, trial.usage.input_tokens + trial.usage.output_tokens
    cost, pricing = _cost(trial) if tokens or trial.usage.cost else (None, "the provider reports no tokens")
    return Estimate(
        rows=rows,
        measured=trial.rows,
        tokens=round(tokens * factor) or None,
        cost=cost and cost * factor,
        seconds=trial.round_seconds * pace.rounds(rows),
        pricing=pricing,
        scripted=trial.scripted,
    )


def _cost(trial: Trial) -> tuple[float | None, str]:
    """Return what the trial cost, and how that is known."""
    if trial.usage.cost is not None:
        return trial.usage.cost, "at the price that the provider reported"
    if not trial.model:
        return None, "name the model to get a price"
    import genai_prices

    usage, requests = trial.usage, trial.requests
    mean = genai_prices.Usage(  # Of one request, since some prices rise with a request's size.
        input_tokens=round(usage.input_tokens / requests),
        cache_read_tokens=min(usage.cached_tokens, usage.input_tokens) // requests,
        output_tokens=round(usage.output_tokens / requests),
    )
    vendor, name = named.groups() if (named := _WITH_VENDOR.fullmatch(trial.model)) else (None, trial.model)
    try:
        price = genai_prices.calc_price(mean, name, provider_id=vendor)
    except (LookupError, ValueError):
        return None, f"no price is known for {trial.model}"
    return float(price.total_price) * requests, f"at the list price of {price.model.id}"


def _rounded(count: int) -> int:
    """Keep two digits, since a sample tells no more."""
    return round(count, min(0, 2 - len(str(count))))
