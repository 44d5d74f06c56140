"""The errors that several parts of agentcell share.

AgentcellError
├── UsageError                  the call was wrong: fix the call
│   ├── UnknownProviderError
│   ├── UnsupportedProviderError
│   └── ApprovalClosedError
├── SetupError                  the machine is not ready: install, or sign in
│   ├── NotInstalledError
│   └── CredentialError
├── StoreError                  a thread could not be read or written
│   ├── ThreadBusyError
│   ├── ResumeError
│   └── UnsavedTurnError        (agents) the turn ran; `.result` holds it
├── RunError                    (agents) the run itself failed; `.reason`, `.result`
│   └── MapError                (agents) a batch ended early; `.result` holds its answers so far
└── ToolError                   (toolsy)
"""


class AgentcellError(Exception):
    """The base of every error that agentcell raises."""


class UsageError(AgentcellError):
    """An argument, option or call that cannot be right."""


class UnknownProviderError(UsageError):
    """No installed adapter has this name."""


class UnsupportedProviderError(UsageError):
    """The provider is known, but its adapter is not complete. Nothing is started for it."""


class ApprovalClosedError(UsageError):
    """The request was already answered, or its run has ended."""


class SetupError(AgentcellError):
    """Something that a provider needs is missing from this machine."""


class NotInstalledError(SetupError):
    """The provider's command-line program was not found, or could not be started."""


class CredentialError(SetupError):
    """There is no usable credential for the provider."""


class StoreError(AgentcellError):
    """The thread store could not be read or written."""


class ThreadBusyError(StoreError):
    """Another run is writing to this thread."""


class ResumeError(StoreError):
    """The provider's conversation cannot be restored from the thread's checkpoint."""
