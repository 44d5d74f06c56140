/** The code that Keep as code inserts. The server writes it, with the exporter that `agentcell export` uses. */

import { URLExt } from "@jupyterlab/coreutils";
import type { NotebookPanel } from "@jupyterlab/notebook";
import { ServerConnection } from "@jupyterlab/services";

import { cellsOf } from "./cells";

export async function codeOfCell(panel: NotebookPanel, index: number): Promise<string> {
  const above = cellsOf(panel).slice(0, index);
  const cells = [
    ...above.map(({ sharedModel }) => ({ cell_type: "raw", source: "", metadata: {}, ...asCode(sharedModel) })),
    cellsOf(panel)[index]?.toJSON(),
  ];
  const content = { nbformat: 4, nbformat_minor: 4, metadata: { agentcell: { export: "last cell" } }, cells };
  const settings = ServerConnection.makeSettings();
  const url = URLExt.join(settings.baseUrl, "nbconvert/agentcell_script");
  const body = JSON.stringify({ name: "cell.ipynb", content });
  const response = await ServerConnection.makeRequest(url, { method: "POST", body }, settings);
  if (!response.ok) throw new Error(`The server could not export this cell (${response.statusText}). See its log.`);
  return response.text();
}

/** A code cell without its outputs, which the export of another cell has no use for. */
function asCode(cell: { cell_type: string; getSource(): string }): object {
  return cell.cell_type === "code" ? { cell_type: "code", source: cell.getSource(), outputs: [], execution_count: null } : {};
}
