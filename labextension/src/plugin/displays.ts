/** A cell's image or chart, made small enough to send to the kernel. */

import type { ICellModel } from "@jupyterlab/cells";
import type { IMimeBundle } from "@jupyterlab/nbformat";

import { displaysOf, textOf } from "./cells";

/** A Jupyter server drops the connection to the kernel at a message of 10 MiB. */
const MAX_BYTES = 8_000_000;
const SIDE = 2000;

/** Null if it is gone, or is too large and not an image. */
export async function displayOf(cell: ICellModel | undefined, index: number): Promise<IMimeBundle | null> {
  const bundle = cell && displaysOf(cell)[index];
  if (!bundle) return null;
  if (new Blob([JSON.stringify(bundle)]).size <= MAX_BYTES) return bundle;
  const [mime = "", data] = Object.entries(bundle)[0] ?? [];
  if (!mime.startsWith("image/") || mime.includes("svg")) return null;
  return scaled(`data:${mime};base64,${textOf(data)}`).catch(() => null);
}

async function scaled(source: string): Promise<IMimeBundle | null> {
  const image = new Image();
  await new Promise((resolve, reject) => Object.assign(image, { onload: resolve, onerror: reject, src: source }));
  const scale = Math.min(1, SIDE / Math.max(image.width, image.height));
  const canvas = document.createElement("canvas");
  canvas.width = Math.ceil(image.width * scale);
  canvas.height = Math.ceil(image.height * scale);
  const context = canvas.getContext("2d");
  if (!context) return null;
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.imageSmoothingQuality = "high";
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  return { "image/jpeg": canvas.toDataURL("image/jpeg", 0.85).split(",")[1] ?? "" };
}
