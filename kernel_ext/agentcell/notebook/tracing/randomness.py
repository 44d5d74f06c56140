"""The global sources of random numbers, which a replay puts back as its step found them."""

import base64
import os
import random
import secrets
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from agentcell.notebook.steps.patching import patched

_FRESH = "fresh"
"""The seed of the seeds that NumPy gives to generators with none, such as those of seaborn's error bars."""
_LAYOUT = struct.Struct("<625I?d")
"""A Mersenne Twister's words and position, and the normal deviate that it has in store, if any."""


class _Python:
    @staticmethod
    def save() -> bytes:
        _, words, normal = random.getstate()
        return _LAYOUT.pack(*words, normal is not None, normal or 0)

    @staticmethod
    def load(state: bytes) -> None:
        *words, has_normal, normal = _LAYOUT.unpack(state)
        random.setstate((3, tuple(words), normal if has_normal else None))


class _NumPy:
    @staticmethod
    def save() -> bytes:
        state = sys.modules["numpy.random"].get_state(legacy=False)
        if state["bit_generator"] != "MT19937":
            return b""
        words = *state["state"]["key"].tolist(), state["state"]["pos"]
        return _LAYOUT.pack(*words, state["has_gauss"], state["gauss"])

    @staticmethod
    def load(state: bytes) -> None:
        *words, position, has_normal, normal = _LAYOUT.unpack(state)
        if position > len(words):  # NumPy would read beyond them.
            raise ValueError(position)
        sys.modules["numpy.random"].set_state(("MT19937", words, position, has_normal, normal))


@contextmanager
def randomness(recorded: Mapping[str, str], code: str) -> Iterator[dict[str, str]]:
    """Run a block from the `recorded` states. The dict that it gives ends with the states that it drew from.

    A generator that stood elsewhere is put back there afterwards, so that later cells keep the user's seed.
    """
    if "numpy" in sys.modules or "numpy" in recorded or "numpy" in code:
        with suppress(ImportError):
            import numpy.random  # noqa: F401 - NumPy loads it on first use, which would be too late.
    sources: dict[str, Any] = {
        "random": _Python,
        **({"numpy": _NumPy} if "numpy.random" in sys.modules else {}),
    }
    drawn: dict[str, str] = {}
    seed = recorded.get(_FRESH) or secrets.token_hex(16)
    seeds, process = random.Random(seed), os.getpid()

    def fresh_bits(count: int) -> int:
        if os.getpid() != process:  # Or the workers of a pool would all draw the same.
            return secrets.randbits(count)
        drawn[_FRESH] = seed
        return seeds.getrandbits(count)

    with ExitStack() as undo:
        for name, source in sources.items():
            with suppress(KeyError, ValueError, struct.error):  # A damaged state shows as a difference.
                if (state := base64.b64decode(recorded[name])) != (own := source.save()) and own:
                    source.load(state)
                    undo.callback(source.load, own)
        if hasattr(module := sys.modules.get("numpy.random.bit_generator"), "randbits"):
            undo.enter_context(patched(module, "randbits", fresh_bits))
        before = {name: source.save() for name, source in sources.items()}
        yield drawn
        moved = (name for name, source in sources.items() if source.save() != before[name])
        drawn |= {name: base64.b64encode(before[name]).decode() for name in moved}
