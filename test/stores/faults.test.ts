import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { openRuntime, write } from 'holdfast';
import { sql } from 'kysely';
import { expect, onTestFinished, test } from 'vitest';
import { counter, inState, payer } from '../support/machines.js';
import {
  describePostgres,
  describeStores,
  eventually,
  gate,
  newStore,
  open,
  queryPostgres,
} from '../support/stores.js';

/** A loopback proxy in front of the test's own PostgreSQL that can lose a commit's reply, or everything. */
async function startProxy(store: string) {
  const target = new URL(store);
  const sockets = new Set<Socket>();
  const proxy = {
    url: '',
    down: false,
    silent: false,
    repliesToLose: 0,
    afterLoss: () => {},
    cut: () => sockets.forEach((socket) => socket.destroy()),
  };
  const server = createServer({ noDelay: true }, (client) => {
    if (proxy.down) return client.destroy();
    const database = connect({ port: Number(target.port), host: target.hostname, noDelay: true });
    let losing = false;
    const end = () => [client, database].forEach((socket) => (sockets.delete(socket), socket.destroy()));
    for (const socket of [client, database]) sockets.add(socket.on('error', end).on('close', end));
    client.on('data', (bytes) => {
      if (proxy.repliesToLose > 0 && bytes.includes('"type":"ADD"'))
        [losing, proxy.repliesToLose] = [true, proxy.repliesToLose - 1];
      if (!proxy.silent) database.write(bytes);
    });
    // "Ready for query, idle" comes only after the commit.
    database.on('data', (bytes) =>
      losing ? bytes.includes('Z\0\0\0\x05I') && (end(), proxy.afterLoss()) : client.write(bytes),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void (proxy.cut(), server.close()));
  return Object.assign(proxy, {
    url: store.replace(`:${target.port}/`, `:${(server.address() as AddressInfo).port}/`),
  });
}

describePostgres('faults on the wire lose nothing acknowledged', () => {
  test('a commit whose reply was lost is found to have landed, and is not applied again', async () => {
    const proxy = await startProxy(await newStore('postgres'));
    const actor = await (await open({ store: proxy.url, machines: [counter] })).start(counter, { id: 'c' });
    proxy.repliesToLose = 3;
    for (const n of [1, 2, 3, 4]) await actor.send({ type: 'ADD', n });
    expect(proxy.repliesToLose).toBe(0);
    expect((await actor.snapshot()).context.seen).toEqual([1, 2, 3, 4]);
  });

  test('connections that are cut again and again, in the middle of work, lose and repeat nothing', async () => {
    const proxy = await startProxy(await newStore('postgres'));
    const runtime = await open({ store: proxy.url, machines: [counter], outageMs: 60_000 });
    const actors = await Promise.all(['a', 'b', 'c', 'd'].map((id) => runtime.start(counter, { id })));
    const expected = Array.from({ length: 60 }, (_, n) => n);
    await Promise.all(
      actors.map(async (actor, index) => {
        for (const n of expected) {
          const sent = actor.send({ type: 'ADD', n });
          if (index === 0 && n % 10 === 5) setTimeout(proxy.cut, n % 3);
          await sent;
        }
      }),
    );
    for (const actor of actors)
      await eventually(async () => expect((await actor.snapshot()).context.seen).toEqual(expected));
    expect(runtime.reports.map(({ kind }) => kind)).toContain('worker.replaced');
  });

  test("in an outage callers are told what is certain and what is not, and a write's result waits for the store", async () => {
    const proxy = await startProxy(await newStore('postgres'));
    const result = gate<string>();
    const machine = payer(write({ run: () => result.promise }));
    const runtime = await open({ store: proxy.url, machines: [counter, machine], outageMs: 1000 });
    const actor = await runtime.start(counter, { id: 'c' });
    const paying = await runtime.start(machine, { id: 'p' });
    Object.assign(proxy, { repliesToLose: 1, afterLoss: () => ((proxy.down = true), proxy.cut()) });
    await expect(actor.send({ type: 'ADD', n: 1 }, { key: 'k' })).rejects.toMatchObject({ code: 'COMMIT_IN_DOUBT' });
    result.resolve('receipt');
    await expect(actor.send({ type: 'ADD', n: 2 })).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    proxy.down = false;
    await eventually(async () =>
      expect(await actor.send({ type: 'ADD', n: 1 }, { key: 'k' })).toMatchObject({ duplicate: true }),
    );
    expect((await actor.snapshot()).context.seen).toEqual([1]);
    expect((await paying.waitFor(inState('paid'))).context).toMatchObject({ output: 'receipt', heard: [] });
  });

  test('close ends in time when the server has gone silent, and a commit in flight is called in doubt', async () => {
    const proxy = await startProxy(await newStore('postgres'));
    const runtime = await open({ store: proxy.url, machines: [counter], leaseMs: 3_600_000 });
    const actor = await runtime.start(counter, { id: 'c' });
    proxy.silent = true;
    const sent = expect(actor.send({ type: 'ADD', n: 1 })).rejects.toMatchObject({ code: 'COMMIT_IN_DOUBT' });
    await runtime.close();
    await sent;
  });

  test('a client that begins to watch during an outage hears of the steps after it', async () => {
    const store = await newStore('postgres');
    const proxy = await startProxy(store);
    const actor = await (await open({ store, machines: [counter] })).start(counter, { id: 'c' });
    const client = await open({ store: proxy.url });
    proxy.down = true;
    proxy.cut();
    const seen: unknown[] = [];
    const { ready } = client.actor('c').subscribe(({ value }) => seen.push(value));
    await eventually(() => expect(client.reports).not.toEqual([]));
    proxy.down = false;
    await ready;
    await actor.send({ type: 'END' });
    await eventually(() => expect(seen).toEqual(['closed']));
  });

  test('a wrong password is refused by cause, and appears in no message', async () => {
    const store = (await newStore('postgres')).replace(/:\w+@/, ':hunter2@');
    const error = await openRuntime({ store, machines: [] }).catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: 'STORE_UNAVAILABLE',
      message: expect.stringContaining('password authentication failed'),
    });
    expect(JSON.stringify(error) + error.stack).not.toContain('hunter2');
  });

  test('a server that is set not to wait for its disk is made to', async () => {
    const store = await newStore('postgres');
    await queryPostgres(store, `alter database ${new URL(store).pathname.slice(1)} set synchronous_commit = off`);
    const { rows } = await (await open({ store })).transaction((db) => sql`show synchronous_commit`.execute(db));
    expect(rows).toEqual([{ synchronous_commit: 'on' }]);
  });
});

test('SQLite runs in WAL mode with synchronous FULL', async () => {
  const runtime = await open({ store: await newStore() });
  const { rows } = await runtime.transaction((db) =>
    sql`select * from pragma_journal_mode, pragma_synchronous`.execute(db),
  );
  expect(rows).toEqual([{ journal_mode: 'wal', synchronous: 2 }]);
});

const FULL_DISK = {
  sqlite: { fill: ['pragma max_page_count = 1'], free: 'pragma max_page_count = 1000000' },
  postgres: {
    fill: [
      'create function no_space() returns trigger language plpgsql as $$ begin raise disk_full; end $$',
      'create trigger no_space before insert on holdfast_journal for each row execute function no_space()',
    ],
    free: 'drop trigger no_space on holdfast_journal',
  },
};

describeStores('a full disk', (kind) => {
  test("refuses new events, keeps a write's result until there is room, and quarantines nobody", async () => {
    const result = gate<string>();
    const large = 'x'.repeat(100_000);
    const machine = payer(write({ run: () => result.promise }));
    const runtime = await open({ store: await newStore(kind), machines: [counter, machine] });
    const run = (statement: string) => runtime.transaction((db) => sql.raw(statement).execute(db));
    const actor = await runtime.start(counter, { id: 'c' });
    const paying = await runtime.start(machine, { id: 'p' });
    await actor.send({ type: 'ADD', n: 1 });
    for (const statement of FULL_DISK[kind].fill) await run(statement);
    result.resolve(large);
    await expect(actor.send({ type: 'ADD', n: large })).rejects.toMatchObject({ code: 'STORE_FULL' });
    expect((await paying.snapshot()).value).toBe('paying');
    await run(FULL_DISK[kind].free);
    expect((await paying.waitFor(inState('paid'))).context.output).toBe(large);
    await actor.send({ type: 'ADD', n: 2 });
    expect((await actor.snapshot()).context.seen).toEqual([1, 2]);
    expect(new Set(runtime.reports.map(({ kind }) => kind))).toEqual(new Set(['store.failed']));
  });
});
