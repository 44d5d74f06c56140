/** The buttons under a cell's output: Keep as code, Ask again, and Fix with agent. */

import { type Cell, CodeCell } from "@jupyterlab/cells";
import { NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";
import { type PanelLayout, Widget } from "@lumino/widgets";

import type { Bridge } from "./bridge";
import { cellsOf, indexOf, insert } from "./cells";
import { recordingsOf, successfulCode, wasReplayed } from "./recordings";

const LOAD = "%load_ext agentcell";
const LOADS = /^\s*%(re)?load_ext\s+agentcell\b/m;
const EDITOR_MILLISECONDS = 3000;
const USES_AGENT = /^\s*%%?agent/m;

export function offerActions(panel: NotebookPanel, bridge: Bridge): void {
  const seen = new WeakSet<Cell>();
  const adopt = (): void => {
    for (const cell of panel.content.widgets) {
      // While a cell is moved, its old widget is still listed, with a model that has been disposed of.
      if (cell instanceof CodeCell && !seen.has(cell) && !cell.model.isDisposed) {
        new Actions(panel, cell, bridge).attach();
      }
      seen.add(cell);
    }
  };
  adopt();
  panel.content.modelContentChanged.connect(adopt);
  void panel.context.ready.then(adopt);
}

class Actions extends Widget {
  constructor(
    private readonly panel: NotebookPanel,
    private readonly cell: CodeCell,
    private readonly bridge: Bridge,
  ) {
    super();
    this.addClass("agentcell-actions");
    this.node.dataset.lmSuppressShortcuts = "true";
  }

  attach(): void {
    this.draw();
    this.cell.model.outputs.changed.connect(this.draw);
    this.cell.disposed.connect(() => {
      this.dispose();
    });
    // A cell that has never been in sight has no layout to add to yet.
    void this.cell.ready.then(() => {
      (this.cell.layout as PanelLayout | null)?.addWidget(this);
    });
  }

  private readonly draw = (): void => {
    // A cell that is cut loses its model first, and its outputs are cleared as that goes.
    if (this.isDisposed || this.cell.isDisposed || this.cell.model.isDisposed) return;
    const { model } = this.cell;
    this.bridge.remember(model);
    const recordings = recordingsOf(model);
    const code = recordings.flatMap(successfulCode);
    const failed = model.outputs.length > 0 && model.outputs.get(model.outputs.length - 1).type === "error";
    this.node.replaceChildren();
    if (code.length) this.add("Keep as code", () => this.addBelow(code.join("\n\n")));
    if (recordings.some(wasReplayed)) this.add("Ask again", () => this.askAgain());
    if (failed && !USES_AGENT.test(model.sharedModel.getSource()) && isPython(this.panel)) {
      this.add("Fix with agent", () => this.fix());
    }
  };

  private add(label: string, act: () => unknown): void {
    const button = this.node.appendChild(document.createElement("button"));
    button.textContent = label;
    button.addEventListener("click", act);
  }

  private addBelow(source: string): Cell | undefined {
    const index = indexOf(this.panel, this.cell.model.id) + 1;
    insert(this.panel, index, source);
    return select(this.panel, index);
  }

  private async askAgain(): Promise<void> {
    const { id } = this.cell.model;
    this.bridge.askedAgain.add(id);
    await this.run(this.cell).finally(() => this.bridge.askedAgain.delete(id));
  }

  private async fix(): Promise<void> {
    loadMagics(this.panel, indexOf(this.panel, this.cell.model.id));
    const cell = this.addBelow("%%agent --fix");
    if (cell) await this.run(cell);
  }

  private run(cell: Cell): Promise<boolean> {
    return NotebookActions.runCells(this.panel.content, [cell], this.panel.sessionContext);
  }
}

export function addAgentCell(panel: NotebookPanel): void {
  loadMagics(panel, panel.content.activeCellIndex + 1);
  const below = panel.content.activeCellIndex + 1;
  const index = below + Number(cellsOf(panel)[below]?.sharedModel.getSource() === LOAD);
  insert(panel, index, "%%agent\n");
  const cell = select(panel, index);
  if (cell) void startTyping(panel, cell);
}

/**
 * Put the cursor at a cell's end. That has to wait for its editor, and for the palette, which takes the focus
 * back as it closes. Keys that come sooner go into the cell too: in command mode they would delete cells.
 */
async function startTyping({ content }: NotebookPanel, cell: Cell): Promise<void> {
  const text = cell.model.sharedModel;
  const start = text.getSource().length;
  const typeAhead = (event: KeyboardEvent): void => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    const { length } = text.getSource();
    const typed = event.key === "Enter" ? "\n" : event.key;
    if (typed.length === 1) text.updateSource(length, length, typed);
    if (typed === "Backspace" && length > start) text.updateSource(length - 1, length, "");
  };
  window.addEventListener("keydown", typeAhead, true);
  const patience = new Promise((resolve) => setTimeout(resolve, EDITOR_MILLISECONDS));
  await Promise.race([Promise.allSettled([content.scrollToCell(cell), cell.ready]), patience]);
  await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  window.removeEventListener("keydown", typeAhead, true);
  content.mode = "edit";
  cell.editor?.focus();
  cell.editor?.setCursorPosition(cell.editor.getPositionAt(text.getSource().length) ?? { line: 1, column: 0 });
}

/** Load them now, and add a cell at `index` that will do so on the next run, if the notebook has none. */
function loadMagics(panel: NotebookPanel, index: number): void {
  if (!cellsOf(panel).some((cell) => LOADS.test(cell.sharedModel.getSource()))) insert(panel, index, LOAD);
  const code = "__import__('agentcell').load_ipython_extension(get_ipython())";
  panel.sessionContext.session?.kernel?.requestExecute({ code, silent: true, stop_on_error: false });
}

function select({ content }: NotebookPanel, index: number): Cell | undefined {
  content.deselectAll();
  content.activeCellIndex = index;
  return content.widgets[index];
}

function isPython(panel: NotebookPanel): boolean {
  return ["", "python"].includes(panel.context.model.defaultKernelLanguage);
}
