import { VirtualClock } from 'holdfast';
import { expect, test } from 'vitest';
import { assign, createMachine } from 'xstate';
import { inState } from '../support/machines.js';
import { describeStores, newStore, open } from '../support/stores.js';

const alarm = createMachine({
  id: 'alarm',
  context: { rings: 0 },
  initial: 'set',
  states: {
    set: {
      after: { 1000: { target: 'rung', actions: assign({ rings: ({ context }) => context.rings + 1 }) } },
      on: { OFF: 'off' },
    },
    off: { on: { SET: 'set' } },
    rung: {},
  },
});

describeStores('durable timers', (kind) => {
  async function restartedAfter(downMs: number, before = async (_actor: any, _clock: VirtualClock) => {}) {
    const clock = new VirtualClock(0);
    const options = { store: await newStore(kind), machines: [alarm], clock };
    const first = await open(options);
    await before(await first.start(alarm, { id: 'a' }), clock);
    await first.close();
    await clock.advance(downMs);
    const runtime = await open(options);
    const rungAt = async () => (await runtime.journal('a')).filter(({ value }) => value === 'rung').map(({ at }) => at);
    return { clock, runtime, rungAt };
  }

  test('fire once, on the original deadline, after a restart before it', async () => {
    const { clock, rungAt } = await restartedAfter(400);
    await clock.advance(60_000);
    expect(await rungAt()).toEqual([1000]);
  });

  test('fire at once after a restart past the deadline, ahead of any new event', async () => {
    const { runtime } = await restartedAfter(5000);
    await runtime.actor('a').send({ type: 'OFF' });
    expect(await runtime.actor('a').snapshot()).toMatchObject({ value: 'rung', context: { rings: 1 } });
  });

  test('of an earlier visit to the state do nothing', async () => {
    const { clock, rungAt } = await restartedAfter(100, async (actor, clock) => {
      await clock.advance(600);
      await actor.send({ type: 'OFF' });
      await actor.send({ type: 'SET' });
    });
    await clock.advance(60_000);
    expect(await rungAt()).toEqual([1600]);
  });

  test('all fire when more are due than one read returns', async () => {
    const clock = new VirtualClock();
    const runtime = await open({ store: await newStore(kind), machines: [alarm], clock });
    await Promise.all(Array.from({ length: 2500 }, (_, n) => runtime.start(alarm, { id: `a${n}` })));
    await clock.advance(1000);
    expect(new Set((await runtime.actors()).map(({ value }) => value))).toEqual(new Set(['rung']));
    await runtime.close();
    expect(clock.pending).toBe(0);
  });
});

test('on the system clock a short delay fires, and one too long for setTimeout does not', async () => {
  const machine = createMachine({
    id: 'two',
    initial: 'a',
    states: { a: { after: { 20: 'b' } }, b: { after: { [2 ** 40]: 'c' } }, c: {} },
  });
  const actor = await (await open({ machines: [machine] })).start(machine, { id: 't' });
  await actor.waitFor(inState('b'));
  await expect(actor.waitFor(inState('c'), { timeoutMs: 50 })).rejects.toMatchObject({
    code: 'TIMEOUT',
    message: expect.stringContaining('in "b"'),
  });
});
