/**
 * The page's end of the bridge to the kernel, whose own end is `lab_bridge.py`.
 *
 * A request opens a comm, and its answer closes it. Every page on the kernel hears it, and only the one that it
 * names answers. One that names none is for any page that holds the notebook as it was last saved.
 */

import type { ICellModel } from "@jupyterlab/cells";
import { PageConfig } from "@jupyterlab/coreutils";
import type { IDocumentManager } from "@jupyterlab/docmanager";
import type { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";

import { cellsOf, describe, edit, indexOf, insert, kernelOf } from "./cells";
import { displayOf } from "./displays";
import type { Executions } from "./executions";
import { applyEdit, briefEntry, type Edit, entryOf, notebookId } from "./metadata";
import { summary } from "./recordings";
import { Saver } from "./saver";
import { Undo, type UndoableTurn } from "./undo";

const TARGET = "agentcell";
const VERSION = 3;

type Request = { version: number; page: string | null; cell?: string | null } & (
  | { action: "ping" | "greet" | "read" | "save" }
  | { action: "display"; id: string; index: number }
  | { action: "saved"; id: string }
  | { action: "keep"; edits: Edit[] }
  | { action: "undoable"; turns: UndoableTurn[] }
  | { action: "insert"; source: string; kind: string; below: (string | null)[]; required: string | null }
  | { action: "edit"; id: string; old: string[]; new: string[]; dryRun: boolean }
);

type Reply = { page?: string } & ({ result: unknown } | { error: string });

export class Bridge {
  /** The replay mode that a button has chosen for the next run of a cell. */
  readonly modes = new Map<string, "never" | "code">();
  /** The notebooks that this page has saved for their kernel. */
  private readonly saved = new WeakSet<NotebookPanel>();

  constructor(
    private readonly notebooks: INotebookTracker,
    private readonly documents: IDocumentManager,
    private readonly executions: Executions,
  ) {}

  serve(panel: NotebookPanel): void {
    this.saver(panel);
    const register = (): void => {
      const kernel = kernelOf(panel);
      kernel?.registerCommTarget(TARGET, (comm, { content }) => {
        void this.reply(kernel.id, content.data as unknown as Request).then((reply) => {
          if (comm.isDisposed) return;
          if (reply) comm.close(reply as never);
          else comm.dispose();
        });
      });
    };
    register();
    panel.sessionContext.kernelChanged.connect(register);
  }

  /** Save a notebook whose kernel has ended, if it was this page that put a live widget into its file. */
  saveAgain(panel: NotebookPanel): void {
    if (this.saved.delete(panel)) this.saver(panel).request();
  }

  private async reply(kernel: string, request: Request): Promise<Reply | null> {
    if (request.version !== VERSION) return { error: "The kernel and JupyterLab have different agentcells." };
    const panel = await this.addressee(kernel, request).catch(() => undefined);
    if (!panel) return null;
    const page = kernelOf(panel)?.clientId;
    try {
      return { page, result: await this.answer(panel, request) };
    } catch (error) {
      return { page, error: (error as Error).message };
    }
  }

  private async addressee(kernel: string, { page, cell = null }: Request): Promise<NotebookPanel | undefined> {
    const panels = this.notebooks.filter((panel) => kernelOf(panel)?.id === kernel && panel.context.isReady);
    if (page) return panels.find((panel) => kernelOf(panel)?.clientId === page);
    const panel = panels.find((each) => indexOf(each, cell) >= 0) ?? panels[0];
    return panel && (await this.saver(panel).isCurrent()) ? panel : undefined;
  }

  private answer(panel: NotebookPanel, request: Request): unknown {
    const cells = cellsOf(panel);
    switch (request.action) {
      case "ping":
        return null;
      case "greet": {
        const cell = cells[indexOf(panel, request.cell ?? null)];
        if (cell) this.executions.noteCall(cell);
        return {
          path: `${PageConfig.getOption("serverRoot")}/${panel.context.localPath}`,
          notebook: notebookId(panel),
          cells: cells.map((each) => this.view(each, each === cell)),
          batch: !!cell && this.executions.isInBatch(cell),
          replay: this.modes.get(request.cell ?? "") ?? null,
        };
      }
      case "saved": {
        const cell = cells[indexOf(panel, request.id)];
        const recordings = cell ? this.executions.recordings(cell).map(({ recording }) => recording) : [];
        return { recordings, metadata: cell ? entryOf(cell) : null };
      }
      case "keep":
        for (const each of request.edits) applyEdit(panel, each);
        return null;
      case "undoable":
        Undo.of(panel).offer(request.turns);
        return null;
      case "read":
        return cells.map(describe);
      case "display":
        return displayOf(cells[indexOf(panel, request.id)], request.index);
      case "insert": {
        const { required, below, source, kind } = request;
        if (required && indexOf(panel, required) < 0) {
          throw new Error(`There is no cell ${required}. read_cells has the ids.`);
        }
        const above = Math.max(...below.map((id) => indexOf(panel, id)));
        return insert(panel, above < 0 ? cells.length : above + 1, source, kind);
      }
      case "edit":
        edit(panel, request.id, request.old, request.new, request.dryRun);
        return null;
      case "save":
        this.saved.add(panel);
        this.saver(panel).request();
        return null;
    }
  }

  /** A cell as the conversation needs it. */
  private view(cell: ICellModel, isAsking: boolean): object {
    const [source, metadata] = [cell.sharedModel.getSource(), briefEntry(cell)];
    const shown = this.executions.recordings(cell).map(summary);
    const isPending = this.executions.isPending(cell);
    const mayHaveTurns = isAsking || isPending || !!metadata || shown.length > 0 || /agent|chat/i.test(source);
    if (cell.type !== "code" || !mayHaveTurns) return { id: cell.id };
    return { id: cell.id, source, metadata, shown, pending: isPending };
  }

  private saver(panel: NotebookPanel): Saver {
    return Saver.of(panel.context, this.documents);
  }
}
