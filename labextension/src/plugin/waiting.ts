/** The signs that an agent waits for an answer: in the browser's title, on the notebook's tab, in the status bar. */

import type { JupyterFrontEnd } from "@jupyterlab/application";
import type { IStatusBar } from "@jupyterlab/statusbar";
import { Widget } from "@lumino/widgets";

import { indexOf } from "./cells";
import { widgetOutputs } from "./outputs";
import type { KernelWidgets } from "./widgets";

const LABEL = "Agent is waiting";
const PREFIX = `● ${LABEL} – `;

export class WaitingSigns {
  private readonly item = new Widget({ node: document.createElement("button") });

  constructor(
    private readonly shell: JupyterFrontEnd.IShell,
    private readonly notebooks: ReadonlySet<KernelWidgets>,
    statusBar: IStatusBar | null,
  ) {
    this.item.addClass("agentcell-status");
    this.item.node.textContent = `● ${LABEL}`;
    this.item.node.addEventListener("click", () => void this.reveal(this.waiting[0]));
    const isActive = (): boolean => this.waiting.length > 0;
    statusBar?.registerStatusItem("agentcell:waiting", { item: this.item, align: "left", priority: 5, isActive });
    // JupyterLab writes the title too, whenever it likes.
    const title = document.querySelector("title");
    if (title) new MutationObserver(this.drawTitle).observe(title, { childList: true });
    document.addEventListener("click", this.onTabClick, true);
  }

  draw(): void {
    for (const { panel, waiting } of this.notebooks) {
      const agentcell = waiting.length ? "waiting" : "";
      if (agentcell !== panel.title.dataset.agentcell) panel.title.dataset = { ...panel.title.dataset, agentcell };
    }
    this.item.setHidden(this.waiting.length === 0);
    this.drawTitle();
  }

  private get waiting(): KernelWidgets[] {
    return [...this.notebooks].filter(({ waiting }) => waiting.length);
  }

  private readonly drawTitle = (): void => {
    const title = (this.waiting.length ? PREFIX : "") + document.title.replace(PREFIX, "");
    if (title !== document.title) document.title = title;
  };

  private readonly onTabClick = ({ target }: MouseEvent): void => {
    const tab = (target as Element).closest<HTMLElement>("[data-agentcell=waiting]");
    void this.reveal(this.waiting.find(({ panel }) => panel.id === tab?.dataset.id));
  };

  private async reveal(notebook: KernelWidgets | undefined): Promise<void> {
    const run = notebook?.waiting[0];
    if (!notebook || !run) return;
    const { panel } = notebook;
    const holder = widgetOutputs(panel).find(({ view }) => view === run.holder);
    const index = indexOf(panel, holder?.cell.id ?? run.cell);
    this.shell.activateById(panel.id);
    if (index >= 0) await panel.content.scrollToItem(index, "end");
    panel.content.widgets[index]?.node.querySelector(".ac-card")?.scrollIntoView({ block: "center" });
  }
}
