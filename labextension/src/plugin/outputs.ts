/** The outputs of a notebook that show a run or a widget. */

import { CodeCell, type ICodeCellModel, isCodeCellModel } from "@jupyterlab/cells";
import { isDisplayData } from "@jupyterlab/nbformat";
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

/** JupyterLab draws only a cell's first 50 outputs. Draw all where that would hide a run's card, Stop or answer. */
export function uncoverRuns(panel: NotebookPanel): void {
  for (const { outputArea: area } of panel.content.widgets.filter((cell) => cell instanceof CodeCell)) {
    for (let index = area.maxNumberOutputs; index < area.model.length; index++) {
      const isOurs = Object.keys(area.model.get(index).metadata).some((key) => key.startsWith("agentcell"));
      if (isOurs) area.maxNumberOutputs = Infinity;
    }
  }
}

export function replaceWidget(panel: NotebookPanel, view: string, { data, metadata, isWhole }: Saved): void {
  for (const { cell, index } of widgetOutputs(panel).filter((output) => output.view === view)) {
    const [outputs, saved] = [cell.outputs.toJSON(), { output_type: "display_data", data, metadata }];
    const first = outputs.findIndex((output) => isDisplayData(output) && output.metadata.agentcell_piece === view);
    if (isWhole && first >= 0) cell.outputs.fromJSON([...outputs.slice(0, first), saved, ...outputs.slice(index + 1)]);
    else cell.outputs.set(index, saved);
  }
}
