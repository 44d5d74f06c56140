"""Manifests: what tools say about themselves, apart from any way to run them."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Protocol, TypeAlias, get_args

from agentcell.errors import UsageError

from ._checks import strings
from ._errors import ToolError

Completion: TypeAlias = Literal["continue", "silent_yield", "halt"]


@dataclass(frozen=True)
class Manifest:
    """The one description of a tool, for the model and for the host.

    Attributes:
        name: What the model calls it.
        description: What it does.
        input_schema: The JSON Schema of its arguments.
        output_schema: The JSON Schema of its result, where that is known.
        read_only: It changes nothing.
        requires_confirmation: A person should agree to each call.
        dangerous: It can do harm that is hard to undo.
        idempotent: Repeating a call changes nothing more, so the first answer may be reused.
        completion: What the agent does after a success: go on, end its turn quietly, or stop.
        requirements: Labels that a call's context must grant, or the call is denied.
    """

    name: str
    description: str = ""
    input_schema: dict[str, Any] = field(default_factory=lambda: {"type": "object"}, hash=False)
    output_schema: dict[str, Any] | None = field(default=None, hash=False)
    _: KW_ONLY
    read_only: bool = False
    requires_confirmation: bool = False
    dangerous: bool = False
    idempotent: bool = False
    completion: Completion = "continue"
    requirements: Collection[str] = frozenset()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w./-]{1,128}", self.name):
            raise UsageError(
                f"{self.name!r} cannot name a tool. Pass name= with up to 128 letters, digits and _ . / -"
            )
        if self.completion not in get_args(Completion):
            raise UsageError(f"completion must be one of {get_args(Completion)}, not {self.completion!r}.")
        object.__setattr__(self, "input_schema", deepcopy(self.input_schema))
        object.__setattr__(self, "output_schema", deepcopy(self.output_schema))
        object.__setattr__(self, "requirements", frozenset(strings(self.requirements)))


class _Described(Protocol):
    @property
    def manifest(self) -> Manifest: ...


class ManifestSet(Mapping[str, Manifest]):
    """A read-only mapping from name to manifest, sorted by name.

    It is made from tools or manifests.

    Raises:
        UsageError: Two of them have the same name.
    """

    def __init__(self, items: Iterable[Manifest | _Described] = ()) -> None:
        manifests = (item if isinstance(item, Manifest) else item.manifest for item in items)
        self._manifests: dict[str, Manifest] = {}
        for manifest in sorted(manifests, key=lambda manifest: manifest.name):
            if manifest.name in self._manifests:
                raise UsageError(f"Two tools are named {manifest.name!r}. Rename one with .replace(name=).")
            self._manifests[manifest.name] = manifest

    def require(self, names: Iterable[str]) -> None:
        """Check a contract: that there is a tool for each of these names.

        Raises:
            ToolError: `TOOLS_CONTRACT_MISSING`, naming all that are missing.
        """
        if missing := sorted(set(strings(names)) - self._manifests.keys()):
            raise ToolError(f"These tools are missing: {', '.join(missing)}.", code="TOOLS_CONTRACT_MISSING")

    def __getitem__(self, name: str) -> Manifest:
        return self._manifests[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._manifests)

    def __len__(self) -> int:
        return len(self._manifests)

    def __repr__(self) -> str:
        return f"ManifestSet({list(self)})"
