/** The `agentcell` entries in the metadata of a notebook and its cells. `cell_metadata.py` defines a cell's. */

import type { ICellModel } from "@jupyterlab/cells";
import type { NotebookPanel } from "@jupyterlab/notebook";
import { JSONExt, type ReadonlyJSONObject, UUID } from "@lumino/coreutils";

import { cellsOf } from "./cells";

const KEY = "agentcell";
const VERSION = 3;
const CHAT = -1;

interface Turn extends ReadonlyJSONObject {
  id: string;
  call: number;
}

/** A change to one cell's entry. */
export interface Edit {
  cell: string;
  /** A turn. It replaces that of the same call, or adds its fields to that of the same id. */
  put?: Turn;
  /** How many calls the cell has made. The turns of any further ones go. */
  calls?: number;
  outdated?: boolean;
  /** The id of a turn that has been undone. */
  undone?: string;
}

const provisionalIds = new WeakMap<NotebookPanel, string>();

/** A notebook's id. One that has none gets it in its file only with its first turn. */
export function notebookId(panel: NotebookPanel): string {
  const { id } = fieldsOf(panel.context.model.getMetadata(KEY));
  if (typeof id === "string" && id) return id;
  const provisional = provisionalIds.get(panel) ?? UUID.uuid4();
  provisionalIds.set(panel, provisional);
  return provisional;
}

export function entryOf(cell: ICellModel): unknown {
  return cell.getMetadata(KEY) ?? null;
}

export function turnsOf(cell: ICellModel): Turn[] {
  const { turns } = fieldsOf(entryOf(cell));
  return Array.isArray(turns) ? (turns as unknown[]).filter(isTurn) : [];
}

export function isOutdated(cell: ICellModel): boolean {
  return fieldsOf(entryOf(cell)).outdated === true;
}

/** A cell's entry without the steps, which are most of it. */
export function briefEntry(cell: ICellModel): unknown {
  const entry = entryOf(cell);
  return entry && { ...fieldsOf(entry), turns: turnsOf(cell).map((turn) => ({ ...turn, steps: [], digests: {} })) };
}

/** Apply an edit. One that changes nothing leaves the notebook as saved as it was. */
export function applyEdit(panel: NotebookPanel, { cell: id, put, calls = Infinity, outdated, undone }: Edit): void {
  const cell = cellsOf(panel).find((each) => each.id === id);
  if (!cell || !(put ?? entryOf(cell))) return;
  const turns = (put ? withTurn(turnsOf(cell), put) : turnsOf(cell))
    .filter(({ call }) => call < calls)
    .map((turn) => (turn.id === undone ? { ...turn, undone: true } : turn));
  const entry = { version: VERSION, turns, ...((outdated ?? isOutdated(cell)) && { outdated: true }) };
  if (!JSONExt.deepEqual(entry, fieldsOf(entryOf(cell)))) cell.setMetadata(KEY, entry);
  const { model } = panel.context;
  if (fieldsOf(model.getMetadata(KEY)).id !== notebookId(panel)) model.setMetadata(KEY, { id: notebookId(panel) });
}

/** Remove the turns of a cell that has run with no call of the magic. Those of its chat stay. */
export function dropTurns(cell: ICellModel): void {
  const turns = turnsOf(cell).filter(({ call }) => call === CHAT);
  if (!turns.length) cell.deleteMetadata(KEY);
  else if (turns.length < turnsOf(cell).length) cell.setMetadata(KEY, { version: VERSION, turns });
}

function withTurn(turns: Turn[], put: Turn): Turn[] {
  const isSame = (turn: Turn): boolean => turn.call === put.call && (put.call !== CHAT || turn.id === put.id);
  const merged = { ...turns.find((turn) => turn.id === put.id), ...put };
  const all = turns.some(isSame) ? turns.map((turn) => (isSame(turn) ? merged : turn)) : [...turns, merged];
  return all.sort((one, other) => one.call - other.call);
}

function fieldsOf(value: unknown): ReadonlyJSONObject {
  return typeof value === "object" && value ? (value as ReadonlyJSONObject) : {};
}

function isTurn(value: unknown): value is Turn {
  const { id, call } = fieldsOf(value);
  return typeof id === "string" && typeof call === "number";
}
