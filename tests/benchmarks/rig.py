"""A scripted model, logins that point at it, and real kernels, all in a temporary folder."""

import io
import os
import sys
import tempfile
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from agentcell import cli
from agentcell.testing import Call, ScriptedModel
from kernels import Kernel

CLIS = Path(__file__).parent.parent / "clis" / "node_modules" / ".bin"
PROVIDERS = ("claude", "codex", "copilot", "gemini")
KEY = "made-up-key-for-a-scripted-model"

FIRST, LAST = "Firstly", "lastly."
ANSWER = f"{FIRST} {'and ' * 9}{LAST}"
"""It comes at once, so that no figure holds any of the model's time."""
CC_PAUSE_SECONDS = 0.25
"""`%cc` takes cells that come faster for Run All, and skips them."""


def find_clis():
    os.environ["PATH"] = os.pathsep.join([str(CLIS), os.environ["PATH"]])


class Rig:
    def __init__(self, model, folder):
        self.model = model
        self.folder = folder

    def workspace(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def kernel(self, workspace=None, **options):
        """For a `with` block."""
        return closing(Kernel(workspace or self.workspace(), **{"python": sys.executable} | options))

    @contextmanager
    def warm_kernel(self, provider="claude"):
        """One whose provider has answered and called a tool, so that all is loaded and running."""
        with self.kernel() as kernel:
            kernel.run("%load_ext agentcell")
            self.model.script(Call("list_variables"), "Ready.")
            kernel.run(f"%%agent {provider}\nGet ready")
            yield kernel


@contextmanager
def rigged(*providers):
    """The default boundary and store, as after `agentcell login`."""
    find_clis()
    with ScriptedModel() as model, tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "ipython", "profile_default")
        profile.mkdir(parents=True)
        (profile / "ipython_kernel_config.py").write_text("c.IPKernelApp.log_level = 'ERROR'")
        variables = {"AGENTCELL_HOME": f"{folder}/state", "IPYTHONDIR": str(profile.parent), "KEY": KEY}
        with patch.dict(os.environ, variables):
            with redirect_stdout(io.StringIO()):
                for provider in providers or ["claude"]:
                    cli.execute(["login", provider, "--from-env", "KEY", "--base-url", model.url])
            yield Rig(model, Path(folder))


def peer_python(name):
    if not (python := Path(sys.prefix, f"peer-{name}", "bin", "python")).exists():
        sys.exit("The peers are not installed. Run `make peers`.")
    return python


def peer_settings(url):
    """The same model, and no attempt to reach anything else."""
    return {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "OPENAI_API_BASE": f"{url}/v1",
        "OPENAI_API_KEY": KEY,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
