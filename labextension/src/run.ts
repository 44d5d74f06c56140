/** The anywidget module of a live run. */

import type { AnyWidget } from "@anywidget/types";

import { type Batch, Store } from "./store";
import { RunView } from "./view";

const widget: AnyWidget = () => {
  let store: Store;
  return {
    // This runs even for a cell that is scrolled out of sight, so the kernel knows that buttons will show.
    initialize({ model }) {
      store = new Store((request) => {
        model.send(request);
      });
      model.on("msg:custom", (batch: Batch) => {
        store.receive(batch);
      });
      store.send({ type: "hello" });
    },
    render({ el }) {
      const view = new RunView(store);
      el.append(view.node);
      return () => {
        view.dispose();
      };
    },
  };
};

export default widget;
