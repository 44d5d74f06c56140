/** Answers the kernel's requests about the open notebook. A request opens a comm, and its answer closes it. */

import type { ICellModel } from "@jupyterlab/cells";
import { PageConfig } from "@jupyterlab/coreutils";
import type { IDocumentManager } from "@jupyterlab/docmanager";
import type { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";

import { cellsOf, describe, edit, indexOf, insert } from "./cells";
import { type Recording, recordingsOf } from "./recordings";

const TARGET = "agentcell";
const VERSION = 1;

type Request = { version: number; cell: string | null } & (
  | { action: "greet"; key: string }
  | { action: "read" | "save" }
  | { action: "insert"; source: string; kind: string; after: string | null }
  | { action: "edit"; id: string; old: string; new: string }
);

export class Bridge {
  /** The cells whose next run must not replay. */
  readonly askedAgain = new Set<string>();
  /** Each cell's latest recordings. Run All clears every output before the kernel can ask for them. */
  private readonly recordings = new WeakMap<ICellModel, Recording[]>();
  /** For each cell, the last one that was added after it, so that several come in order. */
  private readonly lastAdded = new Map<string | null, string>();

  constructor(
    private readonly notebooks: INotebookTracker,
    private readonly documents: IDocumentManager,
  ) {}

  serve(panel: NotebookPanel): void {
    const register = (): void => {
      const kernel = panel.sessionContext.session?.kernel;
      kernel?.registerCommTarget(TARGET, (comm, { content }) => {
        comm.close(this.reply(kernel.id, content.data as unknown as Request) as never);
      });
    };
    register();
    panel.sessionContext.kernelChanged.connect(register);
  }

  /** Call this whenever a cell's outputs have changed. */
  remember(cell: ICellModel): void {
    const found = recordingsOf(cell);
    if (found.length) this.recordings.set(cell, found);
  }

  private reply(kernel: string, request: Request): { result: unknown } | { error: string } {
    const panels = this.notebooks.filter((panel) => panel.sessionContext.session?.kernel?.id === kernel);
    const panel = panels.find((each) => indexOf(each, request.cell) >= 0) ?? panels[0];
    try {
      if (request.version !== VERSION) throw new Error("The kernel and JupyterLab have different agentcells.");
      if (!panel?.context.isReady) throw new Error("The notebook is not open.");
      return { result: this.answer(panel, request) };
    } catch (error) {
      return { error: (error as Error).message };
    }
  }

  private answer(panel: NotebookPanel, request: Request): unknown {
    const cells = cellsOf(panel);
    switch (request.action) {
      case "greet":
        this.lastAdded.clear();
        return {
          path: `${PageConfig.getOption("serverRoot")}/${panel.context.localPath}`,
          cells: cells.map((cell) => cell.id),
          recordings: cells.flatMap((cell) => this.recordings.get(cell) ?? []).filter(({ key }) => key === request.key),
          again: this.askedAgain.has(request.cell ?? ""),
        };
      case "read":
        return cells.map(describe);
      case "insert": {
        const after = Math.max(indexOf(panel, request.after), indexOf(panel, this.lastAdded.get(request.after) ?? null));
        if (request.after && after < 0) throw new Error(`There is no cell ${request.after}. read_cells has the ids.`);
        const id = insert(panel, after < 0 ? cells.length : after + 1, request.source, request.kind);
        this.lastAdded.set(request.after, id);
        return id;
      }
      case "edit":
        edit(panel, request.id, request.old, request.new);
        return null;
      case "save":
        if (this.documents.autosave && panel.context.contentsModel?.writable) void panel.context.save();
        return null;
    }
  }
}
