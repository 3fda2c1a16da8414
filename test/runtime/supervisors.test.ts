import { once } from 'node:events';
import { actors, service, supervisor, VirtualClock, write } from 'holdfast';
import { describe, expect, test } from 'vitest';
import { assign, createMachine, fromCallback, sendTo } from 'xstate';
import { counter, inState, payer } from '../support/machines.js';
import { eventually, gate, never, newStore, open } from '../support/stores.js';

/** Services that log their starts and stops, and end when the test says so. */
function rig() {
  const log: string[] = [];
  const lives = new Map<string, ReturnType<typeof gate>>();
  const clock = new VirtualClock(0);
  const named = (name: string, options = {}) =>
    service({
      name,
      ...options,
      run: async ({ signal, ready }) => {
        lives.set(name, gate());
        log.push(`+${name}`);
        ready();
        await Promise.race([lives.get(name)!.promise, once(signal, 'abort')]);
        if (signal.aborted) log.push(`-${name}`);
      },
    });
  const after = async (act: () => unknown, ms = 1000) => {
    log.length = 0;
    await act();
    await clock.advance(ms);
    return log.join(' ');
  };
  const crash = (name: string, ms?: number) => after(() => lives.get(name)!.reject(new Error(`${name} broke`)), ms);
  const finish = (name: string) => after(() => lives.get(name)!.resolve());
  return { log, clock, named, after, crash, finish };
}

describe('services', () => {
  test.each([
    ['one-for-one', '+b'],
    ['rest-for-one', '-c +b +c'],
    ['one-for-all', '-c -a +a +b +c'],
  ] as const)('%s starts in order, restarts %s, and stops in reverse', async (strategy, restarted) => {
    const { log, clock, named, crash, after } = rig();
    const runtime = await open({
      clock,
      supervisor: supervisor({ strategy, children: ['a', 'b', 'c'].map((name) => named(name)) }),
    });
    expect(log.join(' ')).toBe('+a +b +c');
    expect(await crash('b')).toBe(restarted);
    expect(runtime.supervisors()[0].children![1]).toEqual({
      name: 'b',
      type: 'service',
      state: 'running',
      restarts: 1,
      lastError: 'b broke',
    });
    expect(await after(() => runtime.close())).toBe('-c -b -a');
  });

  test.each([
    ['permanent', '+s', '+s'],
    ['transient', '+s', ''],
    ['temporary', '', ''],
  ] as const)('a %s one, after a crash and after an end', async (restart, afterCrash, afterEnd) => {
    for (const [end, expected] of [
      ['crash', afterCrash],
      ['finish', afterEnd],
    ] as const) {
      const made = rig();
      await open({ clock: made.clock, supervisor: supervisor({ children: [made.named('s', { restart })] }) });
      expect(await made[end]('s')).toBe(expected);
    }
  });

  test('a temporary sibling is stopped with the rest and not started again', async () => {
    const { clock, named, crash } = rig();
    await open({
      clock,
      supervisor: supervisor({ strategy: 'one-for-all', children: [named('a'), named('t', { restart: 'temporary' })] }),
    });
    expect(await crash('a')).toBe('-t +a');
  });

  test('backoff doubles up to its bound, and crashes older than the period are forgotten', async () => {
    const { clock, named, crash, after } = rig();
    const policy = { intensity: 3, periodMs: 10_000, backoff: { initialMs: 100, maxMs: 300 } };
    await open({ clock, supervisor: supervisor({ ...policy, children: [named('s')] }) });
    for (const delayMs of [100, 200, 300, 0, 100]) {
      if (delayMs === 0) await clock.advance(10_000);
      else expect([await crash('s', delayMs - 1), await after(() => {}, 1)]).toEqual(['', '+s']);
    }
  });

  test('past its intensity a supervisor escalates, and when the root gives up the runtime closes', async () => {
    const { clock, named, crash } = rig();
    const inner = supervisor({ name: 'inner', intensity: 1, children: [named('a'), named('b')] });
    const runtime = await open({
      clock,
      machines: [counter],
      supervisor: supervisor({ name: 'root', intensity: 1, children: [inner, named('c')] }),
    });
    expect([await crash('a'), await crash('a'), await crash('a'), await crash('a')]).toEqual([
      '+a',
      '-b +a +b',
      '+a',
      '-b -c',
    ]);
    expect(await runtime.closed).toMatchObject({
      code: 'SUPERVISOR_GAVE_UP',
      message: expect.stringMatching(/"root".*"inner".*a broke/),
    });
    await expect(runtime.start(counter, { id: 'c' })).rejects.toMatchObject({ code: 'SUPERVISOR_GAVE_UP' });
  });

  test('a supervisor that is restarted starts its children in order again', async () => {
    const { log, clock, named, crash, after } = rig();
    const slow = service({
      name: 'slow',
      run: ({ ready, signal }) => (clock.after(clock.now() > 0 ? 500 : 0, ready), once(signal, 'abort')),
    });
    const inner = supervisor({ intensity: 0, children: [slow, named('a')] });
    const opening = open({ clock, supervisor: supervisor({ children: [inner] }) });
    await eventually(async () => (await clock.advance(0), expect(log).toEqual(['+a'])));
    await opening;
    await clock.advance(1);
    expect([await crash('a', 400), await after(() => {}, 400)]).toEqual(['', '+a']);
  });

  test('one that never becomes ready makes openRuntime fail with the cause, and stops those before it', async () => {
    const { log, named } = rig();
    const mute = service({ name: 'mute', startTimeoutMs: 10, shutdownMs: 10, run: never });
    const tree = supervisor({ periodMs: 1, backoff: { initialMs: 1 }, children: [named('a'), mute, named('z')] });
    await expect(open({ supervisor: tree })).rejects.toMatchObject({
      code: 'SUPERVISOR_GAVE_UP',
      message: expect.stringContaining('ready()'),
    });
    expect(log.join(' ')).toBe('+a -a');
  });
});

describe('actors in a tree', () => {
  test('take events and start no effect while a service before them is down, and their running writes are left alone', async () => {
    const { clock, named, crash } = rig();
    const calls: ReturnType<typeof gate>[] = [];
    const machine = payer(write({ run: () => calls[calls.push(gate()) - 1].promise }));
    const tree = supervisor({
      strategy: 'rest-for-one',
      backoff: { initialMs: 500 },
      children: [named('link'), actors({ machines: [machine] })],
    });
    const runtime = await open({ clock, machines: [machine], supervisor: tree });
    const early = await runtime.start(machine, { id: 'early' });
    await crash('link', 100);
    await runtime.start(machine, { id: 'late' });
    calls[0].resolve();
    expect((await early.waitFor(inState('paid'))).context.heard).toEqual([]);
    expect(calls).toHaveLength(1);
    await clock.advance(400);
    expect(calls).toHaveLength(2);
  });

  test('get their time at close even while their group is stopped', async () => {
    const { clock, named, crash } = rig();
    const reply = gate();
    const machine = payer(write({ run: () => reply.promise }));
    const options = { store: await newStore(), clock, machines: [machine] };
    const runtime = await open({
      ...options,
      supervisor: supervisor({ strategy: 'rest-for-one', children: [named('link'), actors({ machines: [machine] })] }),
    });
    await runtime.start(machine, { id: 'p' });
    await crash('link', 1);
    setTimeout(reply.resolve, 30);
    await runtime.close({ timeoutMs: 30_000 });
    expect(await (await open(options)).effects()).toMatchObject([{ status: 'done' }]);
  });

  test('finish their writes before the service that they use is stopped', async () => {
    const { log, named } = rig();
    const reply = gate();
    const machine = payer(write({ run: () => reply.promise.then(() => void log.push('written')) }));
    const runtime = await open({
      machines: [machine],
      supervisor: supervisor({ children: [named('link'), actors({ machines: [machine] })] }),
    });
    await runtime.start(machine, { id: 'p' });
    setTimeout(reply.resolve, 30);
    await runtime.close({ timeoutMs: 30_000 });
    expect(log).toEqual(['+link', 'written', '-link']);
  });

  test.each([
    ['one-for-one', 'k2'],
    ['rest-for-one', 'after k2 k3'],
    ['one-for-all', 'after before k1 k2 k3'],
  ] as const)("%s applies to a child's crash, in its family and in the tree", async (strategy, expected) => {
    const { log, clock, named, after } = rig();
    let crashes = 1;
    const kid = createMachine({
      context: ({ input }: any) => ({ name: input }),
      invoke: {
        src: fromCallback(({ input }) => (log.push(`+${input}`), () => log.push(`-${input}`))),
        input: ({ context }) => context.name,
      },
      on: { HIT: { actions: assign(() => (crashes-- > 0 ? expect.unreachable() : {})) } },
    });
    const parent = createMachine({
      id: 'parent',
      invoke: ['k1', 'k2', 'k3'].map((id) => ({ id, src: kid, input: id })),
      on: { HIT: { actions: sendTo('k2', { type: 'HIT' }) } },
    });
    const tree = supervisor({ strategy, children: [named('before'), actors({ machines: [parent] }), named('after')] });
    const actor = await (await open({ clock, machines: [parent], supervisor: tree })).start(parent, { id: 'p' });
    await after(() => actor.send({ type: 'HIT' }));
    const names = (sign: string) =>
      [...new Set(log.filter((line) => line[0] === sign).map((line) => line.slice(1)))].sort().join(' ');
    expect([names('-'), names('+')]).toEqual([expected, expected]);
  });

  test('poison cannot exhaust a supervisor unless the group escalates; a temporary actor gets no restart', async () => {
    for (const escalate of [false, true]) {
      const group = actors({ machines: [counter], restart: 'temporary', escalate });
      const runtime = await open({
        machines: [counter],
        supervisor: supervisor({ intensity: 1, periodMs: 600_000, backoff: { initialMs: 0 }, children: [group] }),
      });
      for (const id of ['a', 'b']) {
        await eventually(() => expect(runtime.supervisors()[0].children![0].state).toBe('running'));
        await expect((await runtime.start(counter, { id })).send({ type: 'POISON' })).rejects.toMatchObject({
          code: 'ACTOR_QUARANTINED',
        });
      }
      expect(runtime.reports.filter(({ kind }) => kind === 'actor.crashed')).toEqual([]);
      if (escalate) expect(await runtime.closed).toMatchObject({ code: 'SUPERVISOR_GAVE_UP' });
      else
        expect(await (await runtime.start(counter, { id: 'c' })).send({ type: 'ADD', n: 1 })).toMatchObject({
          changed: true,
        });
    }
  });
});
