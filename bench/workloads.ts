import { openRuntime, type Runtime, VirtualClock, write } from 'holdfast';
import pLimit from 'p-limit';
import { type AnyStateMachine, assign, createMachine, enqueueActions, sendParent, setup } from 'xstate';

/** Gives the figure, having done its own set-up on an empty store. */
export interface Workload {
  name: string;
  unit: string;
  measure(store: string): Promise<number>;
}

const WRITES = 10;

/** Ten at-most-once writes in turn, which do nothing. */
const workflow = setup({
  types: { input: {} as { ballast: unknown }, context: {} as { made: number; ballast: unknown } },
  actors: { nothing: write({ run: async () => {} }) },
}).createMachine({
  id: 'workflow',
  context: ({ input }) => ({ made: 0, ballast: input.ballast }),
  initial: 'writing',
  states: {
    writing: {
      invoke: {
        src: 'nothing',
        onDone: [
          { guard: ({ context }) => context.made === WRITES - 1, target: 'written' },
          { target: 'writing', reenter: true, actions: assign({ made: ({ context }) => context.made + 1 }) },
        ],
      },
    },
    written: { type: 'final' },
  },
});

const sleeper = createMachine({
  id: 'sleeper',
  initial: 'asleep',
  states: { asleep: { after: { 3_600_000: 'awake' } }, awake: { type: 'final' } },
});

async function using<T>(
  store: string,
  machine: AnyStateMachine,
  work: (runtime: Runtime) => Promise<T>,
  clock?: VirtualClock,
): Promise<T> {
  const runtime = await openRuntime({ store, machines: [machine], clock });
  return work(runtime).finally(() => runtime.close());
}

async function elapsedMs(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

function times(count: number, atOnce: number, work: (id: string) => Promise<unknown>): Promise<unknown> {
  return pLimit(atOnce).map(Array.from({ length: count }), () => work(crypto.randomUUID()));
}

function stepsPerSecond(store: string, count: number, atOnce: number, ballast?: unknown): Promise<number> {
  return using(store, workflow, async (runtime) => {
    const one = async (id: string) =>
      (await runtime.start(workflow, { id, input: { ballast } })).waitFor(({ status }) => status === 'done');
    await times(count / 4, atOnce, one);
    return (count * WRITES * 1000) / (await elapsedMs(() => times(count, atOnce, one)));
  });
}

function fanOutMs(store: string, children: number): Promise<number> {
  const child = createMachine({
    initial: 'a',
    states: {
      a: { invoke: { src: write({ run: async () => {} }), onDone: 'b' } },
      b: { type: 'final', entry: sendParent({ type: 'REPORT' }) },
    },
  });
  const parent = setup({ actors: { child } }).createMachine({
    id: 'parent',
    context: { left: children },
    entry: enqueueActions(({ enqueue }) =>
      Array.from({ length: children }, (_, no) => enqueue.spawnChild('child', { id: `child${no}` })),
    ),
    on: { REPORT: { actions: assign({ left: ({ context }) => context.left - 1 }) } },
  });
  return using(store, parent, (runtime) =>
    elapsedMs(async () => (await runtime.start(parent, { id: 'p' })).waitFor(({ context }) => context.left === 0)),
  );
}

const PARKED = 100_000;
const records = Array.from({ length: 1000 }, (_, no) => ({ id: no, sku: `sku-${no}`, note: 'x'.repeat(30) }));

export const WORKLOADS: Workload[] = [
  { name: 'Writes, 256 workflows at a time', unit: 'steps/s', measure: (store) => stepsPerSecond(store, 10_000, 256) },
  { name: 'One write, alone', unit: 'ms', measure: async (store) => 1000 / (await stepsPerSecond(store, 1000, 1)) },
  {
    name: 'Writes with a context of 1,000 records (64 KiB), 32 at a time',
    unit: 'steps/s',
    measure: (store) => stepsPerSecond(store, 200, 32, records),
  },
  { name: '1,000 children that each make a write and report', unit: 'ms', measure: (store) => fanOutMs(store, 1000) },
  {
    name: 'Opening a store of 100,000 parked actors, to the first event applied',
    unit: 'ms',
    async measure(store) {
      await using(
        store,
        sleeper,
        async (runtime) => (
          await times(PARKED, 1000, (id) => runtime.start(sleeper, { id })),
          runtime.start(sleeper, { id: 'one' })
        ),
      );
      const began = performance.now();
      return using(
        store,
        sleeper,
        async (runtime) => (await runtime.actor('one').send({ type: 'POKE' }), performance.now() - began),
      );
    },
  },
  {
    name: '100,000 timers due at once',
    unit: 'timers/s',
    measure(store) {
      const clock = new VirtualClock();
      const fire = async (runtime: Runtime): Promise<number> => {
        await times(PARKED, 1000, (id) => runtime.start(sleeper, { id }));
        return (PARKED * 1000) / (await elapsedMs(() => clock.advance(3_600_000)));
      };
      return using(store, sleeper, fire, clock);
    },
  },
];
