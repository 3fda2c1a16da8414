import { actors, openRuntime, read, supervisor, write } from 'holdfast';
import { expect, test } from 'vitest';
import { assign, createMachine } from 'xstate';
import { counter } from '../support/machines.js';
import { open } from '../support/stores.js';

const twin = createMachine({ id: 'counter' });
const at = (version: string) => createMachine({ id: 'm', version });

test.each([
  [{ machines: [] }, 'store'],
  [{ store: 'mysql://127.0.0.1/app', machines: [] }, 'postgres:// URL'],
  [{ store: ':memory:', machines: [{ id: 'x' }] }, 'must be an XState machine'],
  [{ store: ':memory:', machines: [], retension: {} }, 'retension'],
  [{ store: ':memory:', machines: [counter, twin] }, 'Two machines are called "counter"'],
  [
    {
      store: ':memory:',
      machines: [],
      migrations: [
        { from: '1', to: at('2') },
        { from: '2', to: at('1') },
      ],
    },
    'leads back',
  ],
  [
    { store: ':memory:', machines: [], supervisor: supervisor({ children: [actors({ machines: [counter] })] }) },
    'not in `machines`',
  ],
])('openRuntime names what is wrong with its options (%#)', async (options, reason) => {
  await expect(openRuntime(options as any)).rejects.toThrow(reason);
});

test('effects name what is wrong with their options', () => {
  expect(() => write((() => {}) as any)).toThrow('Invalid write()');
  expect(() => write({ run() {}, timeout: 5 } as any)).toThrow('timeout');
  expect(() => read({ run() {}, timeoutMs: -1 })).toThrow('timeoutMs');
});

test('bad ids, events and options are refused, and change nothing', async () => {
  const runtime = await open({ machines: [counter] });
  for (const id of ['', 'a\0b', 'a~/b', '\ud800', 'x'.repeat(257), 17, undefined]) {
    await expect(runtime.start(counter, { id } as any)).rejects.toMatchObject({ code: 'INVALID_INPUT' });
  }
  await expect(runtime.start(counter.provide({}), { id: 'c' })).rejects.toMatchObject({ code: 'MACHINE_MISSING' });
  const actor = await runtime.start(counter, { id: 'x'.repeat(256) });
  for (const event of [
    'ADD',
    {},
    null,
    { type: 'xstate.stop' },
    { type: 'xstate.done.actor.pay' },
    { type: 'effect.settled' },
  ]) {
    await expect(actor.send(event as any)).rejects.toMatchObject({ code: 'INVALID_INPUT' });
  }
  for (const options of [{ idempotencyKey: 'k' }, 'k', { key: '' }, { key: 5 }, { timeoutMs: 'soon' }]) {
    await expect(actor.send({ type: 'ADD', n: 1 }, options as any)).rejects.toMatchObject({ code: 'INVALID_INPUT' });
  }
  await expect(runtime.effects({ status: 'Unknown' } as any)).rejects.toThrow('status');
  expect(await runtime.actors()).toMatchObject([{ seq: 1 }]);
});

test('an actor that does not exist is named, and a closed runtime says so', async () => {
  const runtime = await open({ machines: [counter] });
  const ghost = runtime.actor('ghost');
  for (const call of [
    () => ghost.send({ type: 'X' }),
    () => ghost.snapshot(),
    () => ghost.waitFor(() => true),
    () => ghost.pause(),
    () => runtime.journal('ghost'),
  ]) {
    await expect(call()).rejects.toMatchObject({ code: 'ACTOR_NOT_FOUND', details: { actorId: 'ghost' } });
  }
  const actor = await runtime.start(counter, { id: 'c' });
  const waiting = expect(actor.waitFor(() => false)).rejects.toMatchObject({ code: 'RUNTIME_CLOSED' });
  await runtime.close();
  await waiting;
  for (const call of [() => actor.send({ type: 'END' }), () => actor.snapshot(), () => runtime.effects()]) {
    await expect(call()).rejects.toMatchObject({ code: 'RUNTIME_CLOSED' });
  }
});

test('changing an event after sending it, or a snapshot after reading it, changes nothing', async () => {
  const actor = await (await open({ machines: [counter] })).start(counter, { id: 'c' });
  const event = { type: 'ADD', n: { cents: 1 } };
  const sent = actor.send(event);
  event.n.cents = 2;
  await sent;
  (await actor.waitFor(() => true)).context.seen.push('stray');
  await actor.send({ type: 'ADD', n: 3 });
  expect((await actor.snapshot()).context.seen).toEqual([{ cents: 1 }, 3]);
});

test('a paused actor takes 10,000 events, warns half-way, and refuses the next', async () => {
  const tally = createMachine({ id: 'tally' });
  const runtime = await open({ machines: [tally] });
  const actor = await runtime.start(tally, { id: 't' });
  await actor.pause();
  const held = Array.from({ length: 10_000 }, () => actor.send({ type: 'X' }));
  await expect(actor.send({ type: 'X' })).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' });
  await actor.resume();
  expect(await Promise.all(held)).toHaveLength(10_000);
  expect(runtime.reports).toEqual([
    { kind: 'limit.near', actorId: 't', message: expect.stringContaining('5001 events') },
  ]);
});

test('a snapshot that grows is warned of once, before it reaches its limit', async () => {
  const hoard = createMachine({
    id: 'hoard',
    context: { text: '' },
    on: { ADD: { actions: assign({ text: ({ context }) => context.text + 'x'.repeat(2_500_000) }) } },
  });
  const runtime = await open({ machines: [hoard] });
  const actor = await runtime.start(hoard, { id: 'h' });
  await actor.send({ type: 'ADD' });
  expect(runtime.reports).toEqual([]);
  await actor.send({ type: 'ADD' });
  await actor.send({ type: 'ADD' });
  expect(runtime.reports).toEqual([
    { kind: 'limit.near', actorId: 'h', message: expect.stringContaining('the limit is 8388608') },
  ]);
  await expect(actor.send({ type: 'ADD' })).rejects.toMatchObject({ code: 'ACTOR_QUARANTINED' });
});
