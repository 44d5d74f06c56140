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
import { type Recording, recordingsOf } from "./recordings";
import { Saver } from "./saver";

const TARGET = "agentcell";
const VERSION = 2;

type Request = { version: number; page: string | null; cell?: string | null } & (
  | { action: "greet" | "read" | "save" }
  | { action: "display"; id: string; index: number }
  | { action: "recordings"; key: string }
  | { action: "insert"; source: string; kind: string; below: (string | null)[]; required: string | null }
  | { action: "edit"; id: string; old: string[]; new: string[]; dryRun: boolean }
);

type Reply = { page?: string } & ({ result: unknown } | { error: string });

export class Bridge {
  /** The cells whose next run must not replay. */
  readonly askedAgain = new Set<string>();
  /** Each cell's latest recordings. Run All clears every output before the kernel can ask for them. */
  private readonly recordings = new WeakMap<ICellModel, Recording[]>();
  /** The notebooks that this page has saved for their kernel. */
  private readonly saved = new WeakSet<NotebookPanel>();

  constructor(
    private readonly notebooks: INotebookTracker,
    private readonly documents: IDocumentManager,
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

  /** Note a cell's recordings. Call this whenever its outputs have changed. */
  remember(cell: ICellModel): void {
    const found = recordingsOf(cell);
    if (found.length) this.recordings.set(cell, found);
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
      case "greet":
        return {
          path: `${PageConfig.getOption("serverRoot")}/${panel.context.localPath}`,
          cells: cells.map((cell) => cell.id),
          again: this.askedAgain.has(request.cell ?? ""),
        };
      case "recordings":
        return cells.flatMap((cell) => this.recordings.get(cell) ?? []).filter(({ key }) => key === request.key);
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

  private saver(panel: NotebookPanel): Saver {
    return Saver.of(panel.context, this.documents);
  }
}
