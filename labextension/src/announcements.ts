/** What a run's widget tells the JupyterLab plugin. They are bundled apart, and meet on `window`. */

export interface Saved {
  data: Record<string, string>;
  metadata: Record<string, never>;
}

export interface Announcement {
  /** The id of the widget's model. */
  view: string;
  cell: string | null;
  /** Whether a request waits for the person. */
  waiting: boolean;
  /** The output that takes the widget's place, for a page that has missed it. */
  saved: Saved | null;
}

const EVENT = "agentcell:run";

export function announce(detail: Announcement): void {
  window.dispatchEvent(new CustomEvent(EVENT, { detail }));
}

export function onAnnouncement(listener: (announcement: Announcement) => void): void {
  window.addEventListener(EVENT, (event) => {
    listener((event as CustomEvent<Announcement>).detail);
  });
}
