import { link, mkdtemp, open, rm } from 'node:fs/promises';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { HoldfastError } from '../base/errors.js';

async function sync(path: string): Promise<void> {
  const handle = await open(path, 'r');
  await handle.sync().finally(() => handle.close());
}

/** Makes a file that only its owner can read, and that appears whole or not at all. Never replaces one. */
export async function createWholeFile(file: string, fill: (draft: string) => Promise<void>): Promise<void> {
  if (existsSync(file)) throw new HoldfastError('CONFLICT', `${file} exists already. Name a new file.`);
  if (!existsSync(dirname(file))) throw new HoldfastError('INVALID_INPUT', `The folder of ${file} does not exist.`);
  const folder = await mkdtemp(`${file}.partial-`);
  try {
    const draft = join(folder, 'draft');
    await (await open(draft, 'wx', 0o600)).close();
    await fill(draft);
    await sync(draft);
    await link(draft, file);
    await sync(dirname(file));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
