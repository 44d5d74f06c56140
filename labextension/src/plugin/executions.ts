/**
 * The cells that are queued or running. JupyterLab clears a cell's outputs as it queues it, so their recordings
 * are held here until the cell has run. If it never does, or fails, they go back into an output.
 */

import { type ICellModel, isCodeCellModel } from "@jupyterlab/cells";
import { NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";

import { cellsOf } from "./cells";
import { dropTurns, entryOf } from "./metadata";
import { type RecordedOutput, recordedOutputs, summary } from "./recordings";

const KEPT = "The earlier answer is kept for the next run of this cell.";

interface Execution {
  /** How many times the cell is in the queue. */
  count: number;
  /** The cells that were queued at the same moment. */
  group: ICellModel[];
  held: RecordedOutput[];
  hasAsked: boolean;
}

export class Executions {
  private readonly pending = new WeakMap<ICellModel, Execution>();
  private group: ICellModel[] | null = null;

  constructor() {
    NotebookActions.executionScheduled.connect((_, { cell }) => {
      this.schedule(cell.model);
    });
    NotebookActions.executed.connect((_, { cell, success }) => {
      if (!cell.isDisposed) this.finish(cell.model, success);
    });
  }

  /** A kernel that ends takes its queue with it, and JupyterLab tells of no cell in it. */
  watch(panel: NotebookPanel): void {
    const abandon = (): void => {
      for (const cell of cellsOf(panel)) while (this.pending.has(cell)) this.finish(cell, false);
    };
    panel.sessionContext.statusChanged.connect((_, status) => {
      if (["restarting", "autorestarting", "dead"].includes(status)) abandon();
    });
    panel.sessionContext.kernelChanged.connect((_, { oldValue }) => {
      if (oldValue) abandon();
    });
  }

  isPending(cell: ICellModel): boolean {
    return this.pending.has(cell);
  }

  isInBatch(cell: ICellModel): boolean {
    return (this.pending.get(cell)?.group.length ?? 0) > 1;
  }

  /** Note that a running cell has turned to the page, as each call of the magic does. */
  noteCall(cell: ICellModel): void {
    const execution = this.pending.get(cell);
    if (execution) execution.hasAsked = true;
  }

  /** A cell's recordings: those in its outputs, and those held for its calls that have not yet been made. */
  recordings(cell: ICellModel): RecordedOutput[] {
    const shown = recordedOutputs(cell);
    const calls = new Set(shown.map((output) => summary(output).call));
    const held = this.pending.get(cell)?.held ?? [];
    return [...shown, ...held.filter((output) => !calls.has(summary(output).call))];
  }

  private schedule(cell: ICellModel): void {
    if (!this.group) setTimeout(() => (this.group = null));
    (this.group ??= []).push(cell);
    const held = this.recordings(cell).map((output) => ({ ...output, isVisible: false }));
    const count = (this.pending.get(cell)?.count ?? 0) + 1;
    this.pending.set(cell, { count, group: this.group, held, hasAsked: false });
  }

  private finish(cell: ICellModel, success: boolean): void {
    const execution = this.pending.get(cell);
    if (!execution || --execution.count) return;
    const missing = this.recordings(cell).slice(recordedOutputs(cell).length);
    this.pending.delete(cell);
    if (success && !execution.hasAsked && entryOf(cell)) dropTurns(cell);
    if (success || !isCodeCellModel(cell)) return;
    for (const { recording, verdict } of missing) {
      const metadata = { agentcell: recording, agentcell_kept: true, agentcell_replay: verdict ?? null } as never;
      cell.outputs.add({ output_type: "display_data", data: { "text/plain": KEPT }, metadata });
    }
  }
}
