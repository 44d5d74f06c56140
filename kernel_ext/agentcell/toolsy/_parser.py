"""The parser that puts a call together from the fragments in which a model streams it."""

from . import _json
from ._call import Call
from ._errors import ToolError


class CallParser:
    """A parser that assembles exactly one call from streamed fragments.

    Every refusal is a `ToolError` with the code `SCHEMA_INVALID`, and leaves the parser as it was.

    Args:
        name: The tool that must be called. By default, any.
    """

    def __init__(self, name: str | None = None) -> None:
        self._expected = name
        self._name: str | None = None
        self._id: str | None = None
        self._fragments: list[str] = []
        self._length = 0

    def feed(self, fragment: str = "", *, id: str | None = None, name: str | None = None) -> None:
        """Take the next piece of the arguments. The id and the name need to come only once.

        Raises:
            ToolError: The piece belongs to a second call or another tool, or makes the call too large.
        """
        if id and self._id and id != self._id:
            raise _refusal(f"Expected one call, but {id!r:.80} follows {self._id!r:.80}.")
        if name and (known := self._name or self._expected) and name != known:
            raise _refusal(f"Expected a call to {known!r:.80}, not to {name!r:.80}.")
        if self._length + len(fragment) > _json.MAX_ARGUMENT_BYTES:
            raise _json.malformed(f"it is larger than {_json.MAX_ARGUMENT_BYTES:,} bytes")
        self._id, self._name = self._id or id, self._name or name
        if fragment:
            self._fragments.append(fragment)
            self._length += len(fragment)

    def finish(self) -> Call:
        """Give the call.

        Raises:
            ToolError: No tool was named, or the arguments are not exactly one JSON object.
        """
        if not self._name:
            raise _refusal("No fragment named a tool.")
        # A stream that counts in UTF-16 can end a fragment between the halves of one character.
        units = "".join(self._fragments).encode("utf-16", "surrogatepass")
        arguments = units.decode("utf-16", "surrogatepass")
        if not isinstance(_json.load_arguments(arguments), dict):
            raise _json.malformed("it is not an object")
        return Call(self._name, arguments, id=self._id)


def _refusal(message: str) -> ToolError:
    return ToolError(message, code="SCHEMA_INVALID")
