/** The editor's mode for an `%%agent` cell, which is prose: it wraps, and only options and `@names` stand out. */

import { StreamLanguage } from "@codemirror/language";
import { Compartment, EditorState, type Extension, Prec } from "@codemirror/state";
import { EditorView } from "@codemirror/view";
import { EditorExtensionRegistry, type IEditorExtensionFactory } from "@jupyterlab/codemirror";

import { AGENT_CELL } from "./cells";

const language = StreamLanguage.define({
  token(stream) {
    if (AGENT_CELL.test(stream.string) && stream.match(/%%agent|--?[a-z][\w-]*/)) return "keyword";
    if (stream.match(/@[\p{L}_][\p{L}\d_]*/u)) return "propertyName";
    if (!stream.match(/[\p{L}\d_][\p{L}\d_@-]*/u)) stream.next();
    return null;
  },
});

const asProse = [Prec.highest(language), EditorView.lineWrapping];
const asCode: Extension = [];

function modeFor(start: string): Extension {
  return AGENT_CELL.test(start) ? asProse : asCode;
}

export const prose: IEditorExtensionFactory = {
  name: "agentcell:prose",
  factory({ model, inline }) {
    if (!inline) return null; // A file's editor.
    const mode = new Compartment();
    return EditorExtensionRegistry.createImmutableExtension([
      mode.of(modeFor(model.sharedModel.getSource())),
      EditorState.transactionExtender.of(({ newDoc, startState }) => {
        const wanted = modeFor(newDoc.sliceString(0, 200));
        return wanted === mode.get(startState) ? null : { effects: mode.reconfigure(wanted) };
      }),
    ]);
  },
};
