/** A notebook's cells, as the agent reads and changes them. */

import { type ICellModel, isCodeCellModel } from "@jupyterlab/cells";
import type { IAttachments, IMimeBundle, IOutput } from "@jupyterlab/nbformat";
import { isDisplayData, isError, isExecuteResult, isStream } from "@jupyterlab/nbformat";
import type { NotebookPanel } from "@jupyterlab/notebook";
import type { Kernel } from "@jupyterlab/services";

export const WIDGET = "application/vnd.jupyter.widget-view+json";
const OUTPUT_CHARACTERS = 3000;
const COLOUR_CODE = new RegExp(`${String.fromCharCode(27)}\\[[\\d;]*m`, "g");
/** Such as `<IPython.core.display.HTML object>`. */
const PLACEHOLDER = /^<.*>$/;
/** The MIME types that a picture is made of, best first. */
const PICTURES = [/^image\/(png|jpeg|gif|webp|bmp)$/, /^application\/vnd\.(vegalite|vega|plotly)\.v\d/, /^image\/svg/];
const CHART_SCRIPT = /vegaEmbed\(|Plotly\.newPlot\(\s*"[\w-]+",\s*\[/;

export const AGENT_CELL = /^\s*%%agent(?=\s|$)/;

export function kernelOf(panel: NotebookPanel): Kernel.IKernelConnection | undefined {
  return panel.sessionContext.session?.kernel ?? undefined;
}

export function cellsOf(panel: NotebookPanel): ICellModel[] {
  return [...(panel.model?.cells ?? [])];
}

export function indexOf(panel: NotebookPanel, id: string | null): number {
  return cellsOf(panel).findIndex((cell) => cell.id === id);
}

function outputsOf(cell: ICellModel): IOutput[] {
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
    displays: displaysOf(cell).length,
  };
}

function outputText(output: IOutput): string {
  if (isError(output)) return output.traceback.join("\n");
  if (isStream(output)) return [output.text].flat().join("");
  if (!(isDisplayData(output) || isExecuteResult(output)) || WIDGET in output.data) return "";
  const plain = textOf(output.data["text/plain"]);
  return PLACEHOLDER.test(plain) ? textOf(output.data["text/markdown"] ?? output.data["text/latex"] ?? plain) : plain;
}

export function textOf(value: unknown): string {
  return [(value ?? "") as string | string[]].flat().join("");
}

/** The outputs and attachments of a cell that its text does not convey, each in the one MIME type that does. */
export function displaysOf(cell: ICellModel): IMimeBundle[] {
  const shown = outputsOf(cell).flatMap((each) => (isDisplayData(each) || isExecuteResult(each) ? [each.data] : []));
  const attached = cell.type === "markdown" ? (cell.toJSON().attachments as IAttachments | undefined) : undefined;
  return [...shown, ...Object.values(attached ?? {})].flatMap((bundle = {}) => {
    const mimes = Object.keys(bundle);
    const mime = PICTURES.flatMap((pattern) => mimes.filter((each) => pattern.test(each)))[0];
    if (mime) return [{ [mime]: bundle[mime] ?? "" }];
    const html = textOf(bundle["text/html"]);
    if (!html || WIDGET in bundle || "text/markdown" in bundle) return [];
    const isWanted = PLACEHOLDER.test(textOf(bundle["text/plain"])) || CHART_SCRIPT.test(html);
    return isWanted ? [{ "text/html": html }] : [];
  });
}

/** Returns the new cell's id. */
export function insert(panel: NotebookPanel, index: number, source: string, kind = "code"): string {
  const metadata = kind === "code" ? { trusted: true } : {}; // As for any cell that is made in this page.
  return panel.context.model.sharedModel.insertCell(index, { cell_type: kind, source, metadata }).id;
}

/** Replace whole lines that stand in a cell once. Anything else would not be the diff that the card shows. */
export function edit(panel: NotebookPanel, id: string, old: string[], replacement: string[], dryRun: boolean): void {
  const cell = cellsOf(panel)[indexOf(panel, id)]?.sharedModel;
  if (!cell) throw new Error(`There is no cell ${id}. read_cells has the ids.`);
  if (cell.getMetadata("editable") === false) throw new Error("That cell is read-only. Insert a new one instead.");
  const source = cell.getSource();
  const lines = source ? source.split("\n") : [];
  const places = Array.from({ length: lines.length + 1 }, (_, start) => start);
  const [start, second] = places.filter((at) => old.every((line, offset) => line === lines[at + offset]));
  if (start === undefined || second !== undefined) {
    throw new Error("Those whole lines do not stand in the cell exactly once. Read the cell again.");
  }
  lines.splice(start, old.length, ...replacement);
  if (!dryRun) cell.updateSource(0, source.length, lines.join("\n"));
}
