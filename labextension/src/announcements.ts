/** What a widget tells the JupyterLab plugin. They are bundled apart, and meet on `window`. */

/** The output that takes a widget's place. */
export interface Saved {
  data: Record<string, string>;
  metadata: Record<string, never>;
  /** Whether it is all of the run, and so also takes the place of the pieces and outputs above the widget. */
  isWhole?: boolean;
}

export interface Announcement {
  /** The id of the widget's model, which is also that of its comm. */
  view: string;
  /** Tells it that its kernel has ended. */
  end: () => void;
  /** A chat's prompt box has none. */
  run?: RunState;
}

export interface RunState {
  cell: string | null;
  /** The id of the widget that an output holds it by: its own, or its chat's. */
  holder: string;
  isOver: boolean;
  /** Whether a request waits for the person. */
  waiting: boolean;
  /** Whether an output has drawn it. One that was never in sight has not. */
  isDrawn: boolean;
  /** For a page that has missed the kernel's own update of the output. */
  saved: Saved | null;
  /** Draws it somewhere else, until the function that this returns is called. */
  draw: (parent: HTMLElement) => () => void;
}

const EVENT = "agentcell:run";

/** Returns whether the plugin has taken charge, and so will see to it that a run can be found. */
export function announce(detail: Announcement): boolean {
  return !window.dispatchEvent(new CustomEvent(EVENT, { detail, cancelable: true }));
}

export function onAnnouncement(takeCharge: (announcement: Announcement) => boolean): void {
  window.addEventListener(EVENT, (event) => {
    if (takeCharge((event as CustomEvent<Announcement>).detail)) event.preventDefault();
  });
}
