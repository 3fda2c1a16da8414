import fc from 'fast-check';
import { hold, openRuntime, read, VirtualClock, write } from 'holdfast';
import { expect, test } from 'vitest';
import { createMachine } from 'xstate';
import { payer } from '../support/machines.js';
import { check } from '../support/seeds.js';
import { describeStores, newStore, open, upTo } from '../support/stores.js';

describeStores('keyed limits', (kind) => {
  test('a rate holds across a restart, and wastes no time', async () => {
    const clock = new VirtualClock(0);
    const starts: [number, unknown][] = [];
    const machine = payer(
      write({
        run: ({ input }) => starts.push([clock.now(), input]),
        limits: { key: 'line', rate: { count: 2, perMs: 1000 } },
      }),
    );
    const options = { store: await newStore(kind), machines: [machine], clock };
    const first = await open(options);
    for (const n of upTo(5)) {
      await first.start(machine, { id: `p${n}`, input: n });
      await clock.advance(10);
    }
    await first.close();
    await open(options);
    await clock.advance(5000);
    expect(starts.map(([at]) => at)).toEqual([0, 10, 1000, 1010, 2000]);
    if (kind === 'sqlite') expect(starts.map(([, input]) => input)).toEqual(upTo(5));
  });

  test('a hold is a lock that survives a restart and passes on when its state is left', async () => {
    const clock = new VirtualClock();
    const machine = createMachine({
      id: 'locker',
      initial: 'using',
      states: {
        using: {
          invoke: { src: hold({ key: 'rig', concurrency: 1 }) },
          initial: 'queued',
          states: { queued: { on: { 'effect.granted': 'in' } }, in: {} },
          on: { LEAVE: 'out' },
        },
        out: {},
      },
    });
    const options = { store: await newStore(kind), machines: [machine], clock };
    let runtime = await open(options);
    const values = async () => (
      await clock.advance(1),
      (await runtime.actors()).map(({ value }: any) => value.using ?? value)
    );
    for (const id of ['a', 'b', 'c']) await runtime.start(machine, { id }).then(values);
    await runtime.close();
    runtime = await open(options);
    expect(await values()).toEqual(['in', 'queued', 'queued']);
    await runtime.actor('b').send({ type: 'LEAVE' });
    await runtime.actor('a').send({ type: 'LEAVE' });
    expect(await values()).toEqual(['out', 'out', 'in']);
  });
});

test('under any mix of keys no limit is passed, and every effect runs', async () => {
  const LIMITS = [
    { key: 'one', concurrency: 1 },
    { key: 'three', concurrency: 3 },
    { key: 'slow', rate: { count: 2, perMs: 100 } },
    { key: 'both', concurrency: 2, rate: { count: 3, perMs: 50 } },
  ];
  const job = fc.record({
    limits: fc.shuffledSubarray(LIMITS),
    takesMs: fc.nat(80),
    gapMs: fc.nat(20),
    reads: fc.boolean(),
  });
  const property = fc.asyncProperty(fc.array(job, { maxLength: 40, size: 'max' }), async (jobs) => {
    const clock = new VirtualClock(0);
    const spans: { keys: string[]; from: number; to: number }[] = [];
    const run = ({ input: { limits, takesMs } }: any) => {
      spans.push({ keys: limits.map(({ key }: any) => key), from: clock.now(), to: clock.now() + takesMs });
      return new Promise<void>((resolve) => clock.after(takesMs, resolve));
    };
    const limits = ({ input }: any) => input.limits;
    const machines = [payer(write({ run, limits }), {}, 'writer'), payer(read({ run, limits }), {}, 'reader')];
    const runtime = await openRuntime({ store: ':memory:', machines, clock });
    for (const [n, input] of jobs.entries()) {
      await runtime.start(machines[Number(input.reads)], { id: `j${n}`, input });
      await clock.advance(input.gapMs);
    }
    await clock.advance(60_000);
    await runtime.close();
    expect(spans).toHaveLength(jobs.length);
    for (const { key, concurrency = Infinity, rate = { count: Infinity, perMs: 0 } } of LIMITS) {
      const own = spans.filter(({ keys }) => keys.includes(key));
      for (const { from: at } of own) {
        expect(own.filter(({ from, to }) => from <= at && at < to).length).toBeLessThanOrEqual(concurrency);
        expect(own.filter(({ from }) => from >= at && from < at + rate.perMs).length).toBeLessThanOrEqual(rate.count);
      }
    }
  });
  await check(property, 60);
});

test.each([
  [{ key: 'k' }, 'needs a concurrency or a rate'],
  [{ key: 'k', concurrency: 0 }, 'concurrency'],
  [{ key: '', concurrency: 1 }, 'key'],
  [{ key: 'k', rate: { count: 1, per: 1000 } }, 'perMs'],
  [
    [
      { key: 'k', concurrency: 1 },
      { key: 'k', concurrency: 2 },
    ],
    'names a key twice',
  ],
])('the limit %j is refused when it is declared', (limits, reason) => {
  expect(() => write({ run() {}, limits: limits as any })).toThrow(reason);
});
