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
import { Executions } from "./executions";
import { prose } from "./prose";
import { WaitingSigns } from "./waiting";
import { KernelWidgets } from "./widgets";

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
    const executions = new Executions();
    const bridge = new Bridge(notebooks, documents, executions);
    const kernels = new Set<KernelWidgets>();
    const signs = new WaitingSigns(app.shell, kernels, statusBar);
    const adopt = (panel: NotebookPanel): void => {
      executions.watch(panel);
      bridge.serve(panel);
      offerActions(panel, bridge);
      const widgets = new KernelWidgets(panel, () => {
        bridge.saveAgain(panel);
        signs.draw();
      });
      kernels.add(widgets);
      panel.disposed.connect(() => {
        kernels.delete(widgets);
        signs.draw();
      });
    };
    notebooks.forEach(adopt);
    notebooks.widgetAdded.connect((_, panel) => {
      adopt(panel);
    });
    onAnnouncement((announcement) => {
      const takers = [...kernels].filter((widgets) => widgets.take(announcement));
      signs.draw();
      return takers.length > 0;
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
