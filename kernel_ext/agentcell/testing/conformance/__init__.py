"""The conformance suite: what every adapter must do, tested with its real provider on a `ScriptedModel`.

Subclass `Conformance` in a test file, set `driver`, and say how this provider's model calls its tools.
For a provider with no shell or files, subclass `ConversationConformance`.
"""

from agentcell.testing.conformance._cli import Conformance
from agentcell.testing.conformance._conversation import ConversationConformance

__all__ = ["Conformance", "ConversationConformance"]
