/** The turns of a notebook that its kernel can undo, and the request to do so. `undo/history.py` answers it. */

import { Dialog, Notification, showDialog, showErrorMessage } from "@jupyterlab/apputils";
import type { NotebookPanel } from "@jupyterlab/notebook";
import { Signal } from "@lumino/signaling";

import { cellsOf, kernelOf } from "./cells";

export interface UndoableTurn {
  id: string;
  cell: string | null;
  title: string;
}

interface Answer {
  turns?: UndoableTurn[];
  done?: string;
  conflict?: string;
  error?: string;
}

const NOTICE_MILLISECONDS = 8000;
const USES_AGENT = /^\s*%%?agent|\bChat\(/m;
const all = new WeakMap<NotebookPanel, Undo>();

export class Undo {
  readonly changed = new Signal<this, void>(this);
  private turns: UndoableTurn[] = [];
  private isAsking = false;

  private constructor(private readonly panel: NotebookPanel) {
    const { sessionContext, context } = panel;
    sessionContext.statusChanged.connect((_, status) => {
      if (["restarting", "autorestarting", "dead"].includes(status)) this.offer([]);
    });
    sessionContext.kernelChanged.connect(() => {
      this.offer([]);
    });
    // A page that is opened on a running kernel has missed what that kernel has announced.
    void Promise.all([context.ready, sessionContext.ready]).then(async () => {
      const mayHaveTurns = cellsOf(panel).some((cell) => USES_AGENT.test(cell.sharedModel.getSource()));
      if (mayHaveTurns) await this.ask("").catch(() => undefined);
    });
  }

  static of(panel: NotebookPanel): Undo {
    const undo = all.get(panel) ?? new Undo(panel);
    all.set(panel, undo);
    return undo;
  }

  offer(turns: UndoableTurn[]): void {
    this.turns = turns;
    this.changed.emit();
  }

  latestOf(cell: string): UndoableTurn | undefined {
    return this.turns.filter((turn) => turn.cell === cell).pop();
  }

  /** A click while the last one is under way is dropped, so that a double click undoes one turn. */
  async undo({ id }: UndoableTurn): Promise<void> {
    if (this.isAsking) return;
    this.isAsking = true;
    try {
      const turn = [id, kernelOf(this.panel)?.clientId ?? ""].map((text) => JSON.stringify(text)).join(", ");
      let answer = await this.ask(turn);
      if (answer.conflict && (await confirm(answer.conflict))) answer = await this.ask(`${turn}, True`);
      if (!answer.turns || answer.error) throw new Error(answer.error ?? "The kernel has undone nothing. Try again.");
      if (answer.done) Notification.info(answer.done, { autoClose: NOTICE_MILLISECONDS });
    } catch (error) {
      await showErrorMessage("Undo", error as Error);
    } finally {
      this.isAsking = false;
    }
  }

  /** It waits behind any running cell, and loads nothing into a kernel that has no agentcell. */
  private async ask(argumentList: string): Promise<Answer> {
    const answer = `get_ipython().magics_manager.registry["AgentMagics"].undo_for_page(${argumentList})`;
    const request = { code: "", silent: true, stop_on_error: false, user_expressions: { answer } };
    const content = (await kernelOf(this.panel)?.requestExecute(request).done)?.content;
    const result = content?.status === "ok" ? (content.user_expressions.answer as { data?: object } | undefined) : null;
    const { "application/json": json = {} } = (result?.data ?? {}) as { "application/json"?: Answer };
    if (json.turns) this.offer(json.turns);
    return json;
  }
}

async function confirm(body: string): Promise<boolean> {
  const buttons = [Dialog.cancelButton(), Dialog.warnButton({ label: "Undo anyway" })];
  return (await showDialog({ title: "Undo", body, buttons, defaultButton: 0 })).button.accept;
}
