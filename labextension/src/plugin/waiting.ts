/** Shows that an agent waits for an answer: in the browser's title, on the notebook's tab, in the status bar. */

import type { JupyterFrontEnd } from "@jupyterlab/application";
import type { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";
import type { IStatusBar } from "@jupyterlab/statusbar";
import { Widget } from "@lumino/widgets";

import type { Announcement } from "../announcements";
import { indexOf } from "./cells";

const LABEL = "Agent is waiting";
const PREFIX = `● ${LABEL} – `;

interface Run {
  panel: NotebookPanel;
  cell: string | null;
}

export class Waiting {
  private readonly runs = new Map<string, Run>();
  private readonly item = new Widget({ node: document.createElement("button") });

  constructor(
    private readonly shell: JupyterFrontEnd.IShell,
    private readonly notebooks: INotebookTracker,
    statusBar: IStatusBar | null,
  ) {
    this.item.addClass("agentcell-status");
    this.item.node.textContent = `● ${LABEL}`;
    this.item.node.addEventListener("click", () => void this.reveal([...this.runs.values()][0]));
    const isActive = (): boolean => this.runs.size > 0;
    statusBar?.registerStatusItem("agentcell:waiting", { item: this.item, align: "left", priority: 5, isActive });
    // JupyterLab writes the title too, whenever it likes.
    const title = document.querySelector("title");
    if (title) new MutationObserver(this.drawTitle).observe(title, { childList: true });
    document.addEventListener("click", this.onTabClick, true);
  }

  note({ view, cell, waiting }: Announcement): void {
    const panel = this.notebooks.find((each) => indexOf(each, cell) >= 0);
    if (waiting === this.runs.has(view)) return;
    if (waiting && panel) this.runs.set(view, { panel, cell });
    else this.runs.delete(view);
    this.draw();
  }

  /** A kernel that is gone says no more, so its runs are dropped here. */
  watch(panel: NotebookPanel): void {
    const forget = (): void => {
      for (const [view, run] of this.runs) if (run.panel === panel) this.runs.delete(view);
      this.draw();
    };
    panel.disposed.connect(forget);
    panel.sessionContext.kernelChanged.connect(forget);
    panel.sessionContext.statusChanged.connect((_, status) => {
      if (["restarting", "autorestarting", "dead"].includes(status)) forget();
    });
  }

  private draw(): void {
    const panels = new Set([...this.runs.values()].map((run) => run.panel));
    this.notebooks.forEach((panel) => {
      panel.title.dataset = { ...panel.title.dataset, agentcell: panels.has(panel) ? "waiting" : "" };
    });
    this.item.setHidden(panels.size === 0);
    this.drawTitle();
  }

  private readonly drawTitle = (): void => {
    const title = (this.runs.size ? PREFIX : "") + document.title.replace(PREFIX, "");
    if (title !== document.title) document.title = title;
  };

  private readonly onTabClick = ({ target }: MouseEvent): void => {
    const tab = (target as Element).closest<HTMLElement>("[data-agentcell=waiting]");
    void this.reveal([...this.runs.values()].find((run) => run.panel.id === tab?.dataset.id));
  };

  private async reveal(run: Run | undefined): Promise<void> {
    if (!run) return;
    const { content } = run.panel;
    const index = indexOf(run.panel, run.cell);
    this.shell.activateById(run.panel.id);
    await content.scrollToItem(index, "end");
    content.widgets[index]?.node.querySelector(".ac-card")?.scrollIntoView({ block: "center" });
  }
}
