import { closeSync, openSync, realpathSync } from 'node:fs';
import { tryLock } from 'fs-native-extensions';
import { HoldfastError } from '../../base/errors.js';

/** Takes the OS lock that makes this process the one owner of an existing file. A kill frees it. Gives the unlock. */
export function lockFile(file: string): () => void {
  // By its real path, so that a symbolic link to the store meets the same lock.
  const descriptor = openSync(`${realpathSync(file)}.lock`, 'a', 0o600);
  if (tryLock(descriptor)) return () => closeSync(descriptor);
  closeSync(descriptor);
  throw new HoldfastError(
    'STORE_LOCKED',
    `${file} is open in another runtime. An SQLite store has one owner: stop that one, or use PostgreSQL.`,
  );
}
