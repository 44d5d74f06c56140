/** The outputs of a notebook that show a widget. */

import { type ICodeCellModel, isCodeCellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";

import type { Saved } from "../announcements";
import { cellsOf, WIDGET } from "./cells";

interface WidgetOutput {
  cell: ICodeCellModel;
  index: number;
  /** The id of the widget's model. */
  view: string;
  /** `run` or `chat` for one of ours. */
  kind: string;
}

export function widgetOutputs(panel: NotebookPanel): WidgetOutput[] {
  return cellsOf(panel)
    .filter(isCodeCellModel)
    .flatMap((cell) =>
      Array.from({ length: cell.outputs.length }, (_, index) => {
        const { data, metadata } = cell.outputs.get(index);
        const view = (data[WIDGET] as { model_id?: string } | undefined)?.model_id ?? "";
        return { cell, index, view, kind: (metadata.agentcell_widget as string | undefined) ?? "" };
      }),
    )
    .filter(({ view }) => view);
}

export function holds(panel: NotebookPanel, view: string): boolean {
  return widgetOutputs(panel).some((output) => output.view === view);
}

export function replaceWidget(panel: NotebookPanel, view: string, saved: Saved): void {
  for (const { cell, index } of widgetOutputs(panel).filter((output) => output.view === view)) {
    cell.outputs.set(index, { output_type: "display_data", ...saved });
  }
}
