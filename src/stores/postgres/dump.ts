import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { parse } from 'pg-connection-string';
import { HoldfastError } from '../../base/errors.js';
import { createWholeFile } from '../new-file.js';

/** The rows of these tables, in every schema, stay out of a dump. With no identity, wherever it is loaded, it is known for a backup. */
const LEFT_OUT = ['*.holdfast_identity', '*.holdfast_lanes'];

/** Dumps the whole database, the application's tables included, from one snapshot. */
export function dump(url: string, file: string): Promise<void> {
  const leftOut = LEFT_OUT.map((table) => `--exclude-table-data=${table}`);
  return createWholeFile(file, (draft) => runTool('pg_dump', url, ['--format=custom', `--file=${draft}`, ...leftOut]));
}

export function loadDump(url: string, file: string): Promise<void> {
  return runTool('pg_restore', url, ['--single-transaction', '--no-owner', '--no-privileges', '--', file]);
}

/** The settings of a URL as pg reads them, by the names under which libpq takes them from the environment. */
const VARIABLES = {
  host: 'PGHOST',
  port: 'PGPORT',
  user: 'PGUSER',
  password: 'PGPASSWORD',
  database: 'PGDATABASE',
  options: 'PGOPTIONS',
  sslmode: 'PGSSLMODE',
  sslcert: 'PGSSLCERT',
  sslkey: 'PGSSLKEY',
  sslrootcert: 'PGSSLROOTCERT',
};

async function runTool(tool: string, url: string, args: string[]): Promise<void> {
  try {
    // In the environment, because anyone on the machine can read a command line.
    const settings = parse(url);
    const given = Object.entries(VARIABLES).filter(([setting]) => settings[setting]);
    const env = {
      ...process.env,
      ...Object.fromEntries(given.map(([setting, variable]) => [variable, String(settings[setting])])),
    };
    await promisify(execFile)(tool, ['--no-password', '--dbname=', ...args], { env });
  } catch (error) {
    const { code, stderr } = error as { code?: string; stderr?: string };
    const reason =
      code === 'ENOENT'
        ? "it is not on the PATH. Install PostgreSQL's client programs."
        : (stderr?.trim() ?? 'the URL cannot be read.');
    throw new HoldfastError('STORE_REJECTED', `${tool} failed: ${reason}`);
  }
}
