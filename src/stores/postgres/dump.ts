import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { HoldfastError } from '../../base/errors.js';
import { createWholeFile } from '../new-file.js';

/** The rows of these tables stay out of a dump. With no identity, wherever it is loaded, it is known for a backup. */
const LEFT_OUT = ['holdfast_identity', 'holdfast_lanes'];

/** Dumps the whole database, the application's tables included, from one snapshot. */
export function dump(url: string, file: string): Promise<void> {
  const leftOut = LEFT_OUT.map((table) => `--exclude-table-data=${table}`);
  return createWholeFile(file, (draft) => runTool('pg_dump', url, ['--format=custom', `--file=${draft}`, ...leftOut]));
}

export function loadDump(url: string, file: string): Promise<void> {
  return runTool('pg_restore', url, ['--single-transaction', '--no-owner', '--no-privileges', '--', file]);
}

async function runTool(tool: string, url: string, args: string[]): Promise<void> {
  // The password goes in the environment, because anyone on the machine can read a command line.
  const target = new URL(url);
  const password = target.searchParams.get('password') ?? decodeURIComponent(target.password);
  target.password = '';
  target.search = target.search
    .slice(1)
    .split('&')
    .filter((pair) => !pair.startsWith('password='))
    .join('&');
  const env = password ? { ...process.env, PGPASSWORD: password } : process.env;
  try {
    await promisify(execFile)(tool, ['--no-password', `--dbname=${target.href}`, ...args], { env });
  } catch (error) {
    const { code, stderr } = error as { code?: string; stderr?: string };
    const reason = code === 'ENOENT' ? "it is not on the PATH. Install PostgreSQL's client programs." : stderr?.trim();
    throw new HoldfastError('STORE_REJECTED', `${tool} failed: ${reason}`);
  }
}
