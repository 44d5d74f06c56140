/** The JupyterLab plugin. */

import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { IEditorExtensionRegistry } from "@jupyterlab/codemirror";
import { IDocumentManager } from "@jupyterlab/docmanager";
import { INotebookTracker, type NotebookPanel } from "@jupyterlab/notebook";
import { IStatusBar } from "@jupyterlab/statusbar";

import { onAnnouncement } from "../announcements";
import { addAgentCell, offerActions } from "./actions";
import { Bridge } from "./bridge";
import { restoreOutput } from "./cells";
import { prose } from "./prose";
import { Waiting } from "./waiting";

const NEW_CELL = "agentcell:new-cell";

const plugin: JupyterFrontEndPlugin<void> = {
  id: "agentcell:plugin",
  description: "Gives %%agent cells the open notebook, and adds their buttons.",
  autoStart: true,
  requires: [INotebookTracker, IDocumentManager, IEditorExtensionRegistry],
  optional: [ICommandPalette, IStatusBar],
  activate(
    app,
    notebooks: INotebookTracker,
    documents: IDocumentManager,
    editors: IEditorExtensionRegistry,
    palette: ICommandPalette | null,
    statusBar: IStatusBar | null,
  ) {
    const bridge = new Bridge(notebooks, documents);
    const waiting = new Waiting(app.shell, notebooks, statusBar);
    const adopt = (panel: NotebookPanel): void => {
      bridge.serve(panel);
      waiting.watch(panel);
      offerActions(panel, bridge);
    };
    notebooks.forEach(adopt);
    notebooks.widgetAdded.connect((_, panel) => {
      adopt(panel);
    });
    onAnnouncement((run) => {
      waiting.note(run);
      notebooks.forEach((panel) => {
        restoreOutput(panel, run);
      });
    });

    editors.addExtension(prose);
    app.commands.addCommand(NEW_CELL, {
      label: "New Agent Cell",
      isEnabled: () => notebooks.currentWidget !== null,
      execute() {
        if (notebooks.currentWidget) addAgentCell(notebooks.currentWidget);
      },
    });
    palette?.addItem({ command: NEW_CELL, category: "Notebook Cell Operations" });
  },
};

export default plugin;
