/** Reading and changing a notebook's cells. */

import { type ICellModel, isCodeCellModel } from "@jupyterlab/cells";
import { type IOutput, isDisplayData, isError, isExecuteResult, isStream } from "@jupyterlab/nbformat";
import type { NotebookPanel } from "@jupyterlab/notebook";

import type { Announcement } from "../announcements";

const WIDGET = "application/vnd.jupyter.widget-view+json";
const OUTPUT_CHARACTERS = 3000;
const COLOUR_CODE = new RegExp(`${String.fromCharCode(27)}\\[[\\d;]*m`, "g");

export const AGENT_CELL = /^\s*%%agent(?=\s|$)/;

export function cellsOf(panel: NotebookPanel): ICellModel[] {
  return [...(panel.model?.cells ?? [])];
}

export function indexOf(panel: NotebookPanel, id: string | null): number {
  return cellsOf(panel).findIndex((cell) => cell.id === id);
}

export function outputsOf(cell: ICellModel): IOutput[] {
  return isCodeCellModel(cell) ? cell.outputs.toJSON() : [];
}

/** A cell as the agent reads it. */
export function describe(cell: ICellModel) {
  const outputs = outputsOf(cell);
  const text = outputs.map(outputText).join("\n").replace(COLOUR_CODE, "");
  const half = OUTPUT_CHARACTERS / 2;
  return {
    id: cell.id,
    kind: cell.type,
    source: cell.sharedModel.getSource(),
    output: text.length > OUTPUT_CHARACTERS ? `${text.slice(0, half)}\n[…]\n${text.slice(-half)}` : text,
    failed: outputs.some(isError),
  };
}

function outputText(output: IOutput): string {
  if (isError(output)) return output.traceback.join("\n");
  if (isStream(output)) return [output.text].flat().join("");
  if (!(isDisplayData(output) || isExecuteResult(output)) || WIDGET in output.data) return "";
  return [(output.data["text/plain"] ?? "") as string | string[]].flat().join("");
}

/** Returns the new cell's id. */
export function insert(panel: NotebookPanel, index: number, source: string, kind = "code"): string {
  const metadata = kind === "code" ? { trusted: true } : {}; // As for any cell that is made in this page.
  return panel.context.model.sharedModel.insertCell(index, { cell_type: kind, source, metadata }).id;
}

/** Replace text that stands in a cell once. If it does not, the diff that was approved no longer fits. */
export function edit(panel: NotebookPanel, id: string, old: string, replacement: string): void {
  const cell = cellsOf(panel)[indexOf(panel, id)]?.sharedModel;
  if (!cell) throw new Error(`There is no cell ${id}. read_cells has the ids.`);
  const source = cell.getSource();
  const start = source.indexOf(old);
  if (start < 0 || start !== source.lastIndexOf(old)) {
    throw new Error("That text does not stand in the cell exactly once. Read the cell again.");
  }
  cell.updateSource(start, start + old.length, replacement);
}

/** A page that was reloaded in mid-run ignores the kernel's update of the output, so do that here. */
export function restoreOutput(panel: NotebookPanel, { view, cell: id, saved }: Announcement): void {
  const cell = saved && cellsOf(panel)[indexOf(panel, id)];
  if (!cell || !isCodeCellModel(cell)) return;
  const index = outputsOf(cell).findIndex(
    (output) => isDisplayData(output) && (output.data[WIDGET] as { model_id?: string } | undefined)?.model_id === view,
  );
  if (index >= 0) cell.outputs.set(index, { output_type: "display_data", ...saved });
}
