/** The buttons under a cell's output: Undo, Keep as code, Ask again, Run the saved code, and Fix with agent. */

import { showErrorMessage } from "@jupyterlab/apputils";
import { type Cell, CodeCell } from "@jupyterlab/cells";
import { NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";
import { type PanelLayout, Widget } from "@lumino/widgets";

import type { Bridge } from "./bridge";
import { cellsOf, indexOf, insert } from "./cells";
import { codeOfCell } from "./export";
import { isOutdated, turnsOf } from "./metadata";
import { hasCode, type RecordedOutput, recordedOutputs } from "./recordings";
import { Undo } from "./undo";

const LOAD = "%load_ext agentcell";
const LOADS = /^\s*%(re)?load_ext\s+agentcell\b/m;
const EDITOR_MILLISECONDS = 3000;
const OFFERS_CODE = "`--replay code` runs the recorded code";
const OUTDATED = "The conversation above has changed since this was answered.";
const UNDONE = "This turn was undone.";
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
  /** The id of the cell that Keep as code has made of this output, so that a double click gives one. */
  private kept = Promise.resolve<string | null>(null);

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
    this.cell.model.metadataChanged.connect(this.draw);
    Undo.of(this.panel).changed.connect(this.draw, this);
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
    const outputs = recordedOutputs(model).filter(({ isVisible }) => isVisible);
    const error = Array.from({ length: model.outputs.length }, (_, index) => model.outputs.get(index))
      .find(({ type }) => type === "error");
    const failed = model.outputs.length > 0 && model.outputs.get(model.outputs.length - 1).type === "error";
    const isMarked = outputs.length > 0 && isOutdated(model);
    const undone = new Set<unknown>(turnsOf(model).flatMap((turn) => (turn.undone ? [turn.id] : [])));
    const [gone, standing] = [true, false].map((isGone) =>
      outputs.filter(({ recording }) => isGone === (!!recording.undone || undone.has(recording.id))),
    ) as [RecordedOutput[], RecordedOutput[]];
    const hasSavedCode = !model.outputs.length && turnsOf(model).some(({ id, steps }) => steps && !undone.has(id));
    this.kept = Promise.resolve(null);
    this.node.replaceChildren();
    const undoable = Undo.of(this.panel).latestOf(model.id);
    if (undoable) {
      this.add("Undo", () => Undo.of(this.panel).undo(undoable)).title = `Put the variables back as before ${undoable.title}`;
    }
    if (hasSavedCode || standing.some(hasCode)) this.add("Keep as code", this.keep.bind(this));
    if (isMarked || gone.length || outputs.some(({ wasReplayed }) => wasReplayed)) {
      this.add("Ask again", () => this.runWith("never"));
    }
    if (JSON.stringify(error?.toJSON() ?? "").includes(OFFERS_CODE)) {
      this.add("Run the saved code", () => this.runWith("code"));
    }
    if (isMarked) this.node.appendChild(document.createElement("span")).textContent = OUTDATED;
    // The output says so itself, unless the page was reloaded between the turn and its Undo.
    if (gone.some(({ recording }) => !recording.undone)) {
      this.node.appendChild(document.createElement("span")).textContent = UNDONE;
    }
    if (failed && !USES_AGENT.test(model.sharedModel.getSource()) && isPython(this.panel)) {
      this.add("Fix with agent", () => this.fix());
    }
  };

  private add(label: string, act: () => unknown): HTMLButtonElement {
    const button = this.node.appendChild(document.createElement("button"));
    button.textContent = label;
    button.addEventListener("click", act);
    return button;
  }

  private addBelow(source: string): Cell | undefined {
    const index = indexOf(this.panel, this.cell.model.id) + 1;
    insert(this.panel, index, source);
    return select(this.panel, index);
  }

  private keep(): void {
    this.kept = this.kept
      .then(async (id) => {
        if (indexOf(this.panel, id) >= 0) return id;
        const code = await codeOfCell(this.panel, indexOf(this.panel, this.cell.model.id));
        return this.addBelow(code)?.model.id ?? null;
      })
      .catch(async (error: unknown) => {
        await showErrorMessage("Keep as code", error as Error);
        return null;
      });
  }

  private async runWith(mode: "never" | "code"): Promise<void> {
    const { id } = this.cell.model;
    this.bridge.modes.set(id, mode);
    await this.run(this.cell).finally(() => this.bridge.modes.delete(id));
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
