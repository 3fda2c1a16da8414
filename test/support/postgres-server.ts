import { execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import pg from 'pg';

const DEBIAN_HOME = '/usr/lib/postgresql';
const isRoot = process.getuid?.() === 0;

function findBinaries() {
  const debian = existsSync(DEBIAN_HOME) ? readdirSync(DEBIAN_HOME).sort((a, b) => Number(b) - Number(a)) : [];
  const folders = [...debian.map((version) => join(DEBIAN_HOME, version, 'bin')), ...process.env.PATH!.split(':')];
  return folders.find((folder) => ['initdb', 'postgres', 'pg_dump'].every((name) => existsSync(join(folder, name))));
}

function install() {
  const found = findBinaries();
  if (found) return found;
  execFileSync('bash', [join(import.meta.dirname, 'apt-install.sh'), 'postgresql'], {
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  return findBinaries()!;
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** A throw-away PostgreSQL on loopback, with a password and with fsync on. */
export async function startPostgres() {
  const bin = install();
  const folder = mkdtempSync(join(tmpdir(), 'holdfast-pg-'));
  const password = randomBytes(12).toString('hex');
  // The server refuses to run as root.
  const user = isRoot ? { uid: 65534, gid: 65534 } : {};
  writeFileSync(join(folder, 'password'), password);
  if (isRoot) chownSync(folder, 65534, 65534);
  const options = { ...user, cwd: folder, stdio: 'ignore' as const };
  const setUp = [
    '-D',
    'data',
    '-U',
    'holdfast',
    '--pwfile=password',
    '-A',
    'md5',
    '-E',
    'UTF8',
    '--no-locale',
    '--no-sync',
  ];
  execFileSync(join(bin, 'initdb'), setUp, options);
  const port = await freePort();
  const url = `postgres://holdfast:${password}@127.0.0.1:${port}/postgres`;
  const settings = ['listen_addresses=127.0.0.1', `port=${port}`, 'unix_socket_directories=', 'max_connections=300'];
  const server = spawn(join(bin, 'postgres'), ['-D', 'data', ...settings.flatMap((each) => ['-c', each])], options);
  const exited = once(server, 'exit');
  for (let tries = 0; ; tries++) {
    const client = new pg.Client(url);
    try {
      await client.connect();
      await client.end();
      break;
    } catch (error) {
      if (tries === 300) throw error;
      await setTimeout(100);
    }
  }
  return {
    url,
    bin,
    async stop() {
      server.kill('SIGQUIT');
      await exited;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
