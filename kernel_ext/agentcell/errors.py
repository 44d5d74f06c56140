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
├── ReplayError                 a cell could not be replayed, and no model was asked
├── RunError                    (agents) the run itself failed; `.reason`, `.result`
│   └── MapError                (agents) a batch ended early; `.result` holds its answers so far
└── ToolError                   (toolsy)
"""


class AgentcellError(Exception):
    """The base of every error that agentcell raises."""


class UsageError(AgentcellError):
    """An argument, option or call that cannot be right."""


class UnknownProviderError(UsageError):
    """The error for a name that no installed adapter has."""


class UnsupportedProviderError(UsageError):
    """The provider is known, but its adapter is not complete. Nothing is started for it."""


class ApprovalClosedError(UsageError):
    """The request was already answered, or its run has ended."""


class SetupError(AgentcellError):
    """The error for something that a provider needs and this machine lacks."""


class NotInstalledError(SetupError):
    """The provider's command-line program was not found, or could not be started."""


class CredentialError(SetupError):
    """The error for a provider that has no usable credential."""


class StoreError(AgentcellError):
    """The thread store could not be read or written."""


class ThreadBusyError(StoreError):
    """The error for a thread that another run is writing to."""


class ResumeError(StoreError):
    """The provider's conversation cannot be restored from the thread's checkpoint."""


class ReplayError(AgentcellError):
    """The error for a cell whose recording is missing, cannot be read, or no longer fits the data."""
