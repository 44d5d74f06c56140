/** The saves of one notebook: one at a time, and never by the kernel's wish over a newer file. */

import type { IDocumentManager } from "@jupyterlab/docmanager";
import type { NotebookPanel } from "@jupyterlab/notebook";

type Context = NotebookPanel["context"];

export class Saver {
  private static readonly all = new WeakMap<Context, Saver>();
  private readonly saveNow: () => Promise<void>;
  private last: Promise<unknown> = Promise.resolve();
  private isRequested = false;

  /** Views of one notebook share their context, and so their saver. */
  static of(context: Context, documents: IDocumentManager): Saver {
    const saver = Saver.all.get(context) ?? new Saver(context, documents);
    Saver.all.set(context, saver);
    return saver;
  }

  private constructor(
    private readonly context: Context,
    private readonly documents: IDocumentManager,
  ) {
    // JupyterLab lets saves overlap, and the later one then takes the earlier for someone else's change.
    // So the person's saves and the automatic ones stand in the same line as ours.
    this.saveNow = context.save.bind(context);
    context.save = () => this.inTurn(this.saveNow);
    const rename = context.rename.bind(context); // During a save it would leave the old name's file behind.
    context.rename = (name) => this.inTurn(() => rename(name));
  }

  /** Save soon, unless the person has turned autosave off. A conflict is left for their own next save. */
  request(): void {
    if (this.isRequested || !this.documents.autosave || !this.context.contentsModel?.writable) return;
    this.isRequested = true;
    this.inTurn(async () => {
      this.isRequested = false;
      if (await this.matchesFile()) await this.saveNow();
    }).catch(console.warn);
  }

  /** Whether the file is still what this page last loaded or saved. */
  isCurrent(): Promise<boolean> {
    return this.inTurn(() => this.matchesFile());
  }

  private async matchesFile(): Promise<boolean> {
    const { contentsModel: known, model, path } = this.context;
    if (model.collaborative) return true; // All pages share one document.
    const file = await this.documents.services.contents.get(path, { content: false, hash: true });
    return known?.hash && file.hash ? known.hash === file.hash : known?.last_modified === file.last_modified;
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.last.then(work);
    this.last = done.catch(() => undefined);
    return done;
  }
}
