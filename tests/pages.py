"""A notebook page without a browser: it does for a real kernel what JupyterLab and the extension do.

`test_conversation.py` in `tests/browser` holds the real page to the same account as this one.
"""

import copy
import re
import uuid
from pathlib import Path

import nbformat

from kernels import Kernel

CHAT = -1
KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}


class Page:
    """An open notebook with its kernel. `variables` are those of the kernel's environment."""

    def __init__(self, path, *sources, **variables):
        self.path, self.variables = Path(path), variables
        if sources or not self.path.exists():
            self.notebook = nbformat.v4.new_notebook(metadata={"kernelspec": KERNELSPEC})
            nbformat.write(self.notebook, self.path)
            self.cells.extend(map(nbformat.v4.new_code_cell, sources))
        else:
            self.notebook = nbformat.read(self.path, as_version=4)
        self.kernel = None
        self._runs, self._held, self._is_batch, self._id = {}, {}, False, str(uuid.uuid4())
        self._asked, self._taken = set(), {}
        self.restart()

    @property
    def cells(self):
        return self.notebook.cells

    def insert(self, index, source):
        self.cells.insert(index, nbformat.v4.new_code_cell(source))

    def add(self, source):
        """Put a cell at the foot, and run it."""
        self.insert(len(self.cells), source)
        return self.run(-1)

    def move(self, index, to):
        self.cells.insert(to, self.cells.pop(index))

    def duplicate(self, index):
        self._take_outputs()
        self.cells.insert(index + 1, twin := copy.deepcopy(self.cells[index]))
        twin.id = uuid.uuid4().hex[:8]

    def delete(self, index):
        del self.cells[index]

    def edit(self, index, source):
        self.cells[index].source = source

    def clear_outputs(self):
        self._runs.clear()
        for cell in self.cells:
            cell.outputs = []

    def start(self, *indexes):
        """Queue cells at one moment. Their executions come back, which `finish` waits for."""
        self._take_outputs()
        self._is_batch = len(indexes) > 1
        cells = [self.cells[index] for index in indexes]
        self._held |= {cell.id: [recording for recording, _ in self._recordings(cell)] for cell in cells}
        self._asked -= {cell.id for cell in cells}
        for cell in cells:
            self._runs[cell.id] = self.kernel.start(cell.source, cell.id)
        return [self._runs[cell.id] for cell in cells]

    def finish(self, runs):
        for run in runs:
            run.wait()
        self._take_outputs()
        return runs

    def run(self, index):
        """Run a cell that has to succeed."""
        (run,) = self.finish(self.start(index))
        assert run.status == "ok", run.error
        return run

    def try_all(self):
        return self.finish(self.start(*(at for at, x in enumerate(self.cells) if x.cell_type == "code")))

    def run_all(self):
        for run in (runs := self.try_all()):
            assert run.status == "ok", run.error
        return runs

    def chat(self, index):
        """The chat that a cell shows."""
        return self.kernel.chat_in(self._runs[self.cells[index].id])

    def say(self, index, text):
        (chat := self.chat(index)).say(text)
        chat.wait()
        assert not chat.state["error"]
        self.kernel.run("")  # Whatever the kernel has told the page so far has then arrived.

    def restart(self, **variables):
        self.close()
        self.variables |= variables
        self.kernel = Kernel(self.path.parent, notebook=self.path.name, page=self._answer, **self.variables)

    def rename(self, name):
        self.save()
        self.path = self.path.rename(self.path.with_name(name))

    def save(self):
        self._take_outputs()
        nbformat.write(self.notebook, self.path)
        return self.path

    def close(self):
        if self.kernel:
            self.save()
            self.kernel.close()
            self._runs.clear()

    def _take_outputs(self):
        """Bring the cells up to date with their executions."""
        for cell in self.cells:
            if not (run := self._runs.get(cell.id)) or self._taken.get(cell.id) is run:
                continue
            if cell.id in self._held and run.reply and run.idle:
                self._end(cell, run)
                self._taken[cell.id] = run
            cell.outputs = [nbformat.from_dict(_output(each)) for each in run.sequence if "wait" not in each]
            if run.reply and run.status == "error":
                error = {key: run.reply[key] for key in ("ename", "evalue", "traceback")}
                cell.outputs.append(nbformat.v4.new_output("error", **error))

    def _end(self, cell, run):
        shown = {_call(each["metadata"].get("agentcell")) for each in run.outputs if _is_recorded(each)}
        missing = [each for each in self._held.pop(cell.id) if _call(each) not in shown]
        if run.status != "ok":
            text = {"text/plain": "The earlier answer is kept for the next run of this cell."}
            run.sequence += [
                {"data": text, "metadata": {"agentcell": each, "agentcell_kept": True}} for each in missing
            ]
        elif cell.id not in self._asked:
            entry = cell.metadata.pop("agentcell", {"turns": []})
            if turns := [turn for turn in entry["turns"] if turn["call"] == CHAT]:
                cell.metadata["agentcell"] = {"version": 3, "turns": turns}

    def _recordings(self, cell):
        """Each with whether it is visible."""
        outputs = (each.metadata for each in cell.get("outputs", ()) if _is_recorded(each))
        shown = [(each["agentcell"], "agentcell_kept" not in each) for each in outputs]
        calls = {_call(recording) for recording, _ in shown}
        return shown + [(each, False) for each in self._held.get(cell.id, ()) if _call(each) not in calls]

    def _answer(self, request):
        self._take_outputs()
        by_id = {cell.id: cell for cell in self.cells}
        match request["action"]:
            case "greet":
                self._asked.add(request["cell"])
                return {
                    "path": str(self.path),
                    "notebook": self.notebook.metadata.get("agentcell", {}).get("id", self._id),
                    "cells": [self._view(cell, cell.id == request["cell"]) for cell in self.cells],
                    "batch": self._is_batch and request["cell"] in self._held,
                }
            case "saved":
                cell = by_id[request["id"]]
                recordings = [recording for recording, _ in self._recordings(cell)]
                return {"recordings": recordings, "metadata": cell.metadata.get("agentcell")}
            case "keep":
                for edit in request["edits"]:
                    if cell := by_id.get(edit.pop("cell")):
                        self._keep(cell, **edit)
            case "read":
                return list(map(_description, self.cells))
            case "edit":
                cell, old, new = by_id[request["id"]], "\n".join(request["old"]), "\n".join(request["new"])
                cell.source = cell.source if request["dryRun"] else cell.source.replace(old, new)
        return None

    def _view(self, cell, is_asking=False):
        shown = [
            {
                "id": recording["id"],
                "key": recording["key"],
                "call": _call(recording),
                "prompt": next(e["prompt"] for e in recording["events"] if e["kind"] == "run_started"),
                "context": recording.get("context"),
                "visible": is_visible,
            }
            for recording, is_visible in self._recordings(cell)
        ]
        metadata, is_pending = cell.metadata.get("agentcell"), cell.id in self._held
        facts = {"source": cell.source, "metadata": metadata, "shown": shown, "pending": is_pending}
        may_have_turns = (
            is_asking or is_pending or metadata or shown or re.search("(?i)agent|chat", cell.source)
        )
        return {"id": cell.id, **(facts if cell.cell_type == "code" and may_have_turns else {})}

    def _keep(self, cell, put=None, calls=float("inf"), outdated=None, undone=None):
        if not (entry := cell.metadata.get("agentcell", put and {"turns": []})):
            return
        turns = list(entry["turns"])
        if put:
            merged = next((turn for turn in turns if turn["id"] == put["id"]), {}) | put
            same = [
                x for x in turns if x["call"] == put["call"] and (x["call"] != CHAT or x["id"] == put["id"])
            ]
            turns = [merged if turn in same else turn for turn in turns] if same else [*turns, merged]
        turns = sorted((turn for turn in turns if turn["call"] < calls), key=lambda turn: turn["call"])
        turns = [turn | {"undone": True} if turn["id"] == undone else turn for turn in turns]
        is_outdated = entry.get("outdated") if outdated is None else outdated
        cell.metadata["agentcell"] = {
            "version": 3,
            "turns": turns,
            **({"outdated": True} if is_outdated else {}),
        }
        self.notebook.metadata.setdefault("agentcell", {"id": self._id})


def _is_recorded(output):
    return "agentcell" in output.get("metadata", {})


def _call(recording):
    return max((recording.get("cell") or {}).get("call", 0), 0)


def _output(message):
    if "text" in message:
        return {"output_type": "stream", "name": message["name"], "text": message["text"]}
    return {"output_type": "display_data", "data": message["data"], "metadata": message["metadata"]}


def _description(cell):
    errors = [each for each in cell.get("outputs", ()) if each.output_type == "error"]
    output = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(line for each in errors for line in each.traceback))
    return {
        "id": cell.id,
        "kind": cell.cell_type,
        "source": cell.source,
        "output": output,
        "failed": bool(errors),
    }
