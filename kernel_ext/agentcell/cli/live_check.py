"""The live check of `doctor --live`: a few real requests to a provider, and a report that can be shared."""

import io
import platform
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from PIL import Image
from pydantic import BaseModel

from agentcell.agents.agent import Agent
from agentcell.agents.providers import load_driver
from agentcell.agents.result import Result, RunError
from agentcell.agents.run.config import is_scripted
from agentcell.cli.terminal import confirm, say, warn
from agentcell.driver import Driver, InProcessDriver, Notice
from agentcell.errors import AgentcellError, SetupError
from agentcell.threads.sql_store import SQLStore
from agentcell.workcell.credentials import caution_for, find_access
from agentcell.workcell.sandbox.boundary import Boundary

_SECONDS = 120
_MAX_STEPS = 4
_PACKAGES = ("agentcell", "ipython", "ipykernel", "ipywidgets", "jupyterlab")
_COLOURS = ("red", "green", "blue", "yellow")


class Sum(BaseModel):
    """Two numbers, and their sum."""

    terms: list[int]
    total: int


class _WrongAnswerError(Exception):
    """The end of a check whose run went well, but did not show what it should."""


def check_live(ready: Mapping[str, str], boundary: Boundary, mask: Callable[[str], str]) -> None:
    """Ask first, then check each provider and print the report. `ready` has their versions by their names.

    Raises `SetupError` if a check fails.
    """
    if unnamed := [name for name in ready if _lacks_model(load_driver(name))]:
        advice = f"{' and '.join(unnamed)} needs a model. Set AGENTCELL_API_MODEL to VENDOR:NAME."
        if not (ready := {name: ready[name] for name in ready if name not in unnamed}):
            raise SetupError(advice)
        say(advice)
    if not _confirmed(ready):
        say("Nothing was sent.")
        return
    versions = ", ".join([*_versions(), f"Python {platform.python_version()}"])
    say(f"\n{versions}\n{platform.system()} {platform.machine()}, boundary {boundary.name}")
    failed = [name for name, program in ready.items() if not _check(name, program, boundary, mask)]
    if failed:
        raise SetupError(f"The live check of {', '.join(failed)} failed. The report above says how.")


def _lacks_model(driver: Driver) -> bool:
    return isinstance(driver, InProcessDriver) and not driver.model


def _confirmed(ready: Mapping[str, object]) -> bool:
    say(
        f"\nThe live check sends five short prompts to {' and to '.join(ready)}. "
        "Your account pays for them. They hold none of your files or data."
    )
    for driver in map(load_driver, ready):
        warn(caution_for(driver.spec, find_access(driver).credential))
    command = " ".join(["agentcell doctor --live", *(ready if len(ready) == 1 else ())])
    return confirm("Send them?", f"Nobody can answer here. In a shell, run `echo y | {command}`.")


def _versions() -> Iterator[str]:
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            yield f"{name} {version(name)}"


def _check(name: str, program: str, boundary: Boundary, mask: Callable[[str], str]) -> bool:
    """Print the report of one provider, and return whether all went well."""
    driver = load_driver(name)
    access = find_access(driver)
    where = "a scripted model" if is_scripted(access.base_url) else "an address of the user's"
    key = access.credential.name if access.credential else access.source
    say(f"\n{name}: {mask(program)}, with {key}, at {where if access.base_url else 'its vendor'}")
    passed, told = [], set[str]()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        closing(_Checks(driver, boundary, Path(folder))) as checks,
    ):
        for check in (checks.text, checks.tool, checks.image, checks.typed, checks.resume):
            began, checks.result, problem = time.monotonic(), None, ""
            try:
                check()
            except RunError as error:
                checks.result, problem = error.result, f"{error.reason}: {error}"
            except (AgentcellError, _WrongAnswerError) as error:
                problem = str(error)
            model = checks.result.model if checks.result else None
            detail = f"{time.monotonic() - began:.1f} s  {mask(problem or model or '')}"
            say(f"{'fail' if problem else 'ok':<5} {check.__name__:<7} {detail}".rstrip())
            for entry in checks.result.transcript if checks.result else ():
                if isinstance(entry, Notice) and entry.text not in told:
                    told.add(entry.text)
                    say(f"note  {check.__name__:<7} {mask(entry.text)}")
            passed.append(not problem)
            if not passed[0]:
                say("The other checks need that one, and were not sent.")
                break
    return all(passed)


class _Checks:
    """The checks of one provider, in an empty workspace and a store of their own.

    Each asks for something that only the feature under test can tell the model, and raises if it fails.
    """

    def __init__(self, driver: Driver, boundary: Boundary, folder: Path) -> None:
        self.result: Result | None = None
        """That of the latest run."""
        self._word, self._code = (f"{name}{secrets.randbelow(9000) + 1000}" for name in ("maple", "cedar"))

        def read_code() -> str:
            """Return today's code."""
            return self._code

        (workspace := folder / "workspace").mkdir()
        self._agent = Agent(
            driver,
            tools=[read_code],
            store=SQLStore(folder / "threads.db"),
            boundary=boundary.text,
            workspace=workspace,
            approve="deny",
            timeout=_SECONDS,
            max_steps=_MAX_STEPS,
        )

    def text(self) -> None:
        thread = self._agent.thread("doctor")
        self._expect(self._word, thread.run(f"The word is {self._word}. Reply with that word alone."))

    def tool(self) -> None:
        self._expect(self._code, self._agent.run("Call the tool read_code, and reply with its result alone."))

    def image(self) -> None:
        colour, picture = secrets.choice(_COLOURS), io.BytesIO()
        Image.new("RGB", (256, 256), colour).save(picture, "PNG")
        prompt = "Which basic colour fills this picture? Reply with one English word, and use no tool."
        self._expect(colour, self._agent.run([prompt, picture.getvalue()]))

    def typed(self) -> None:
        self.result = self._agent.run("Add the terms 17 and 25.", output=Sum)
        if self.result.value.total != 42:
            raise _WrongAnswerError(f"The total should be 42, and the answer is {self.result.value!r:.200}.")

    def resume(self) -> None:
        thread = self._agent.thread("doctor", resume_only=True)
        self._expect(self._word, thread.run("What was the word? Reply with it alone.", spawn=True))

    def close(self) -> None:
        self._agent.close()

    def _expect(self, word: str, result: Result) -> None:
        self.result = result
        if word not in result.text.lower():
            raise _WrongAnswerError(f"The answer should hold {word!r}, and is {result.text!r}.")
