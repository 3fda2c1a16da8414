import { actorRef, HoldfastError, read, write } from 'holdfast';
import { expect, test } from 'vitest';
import { createMachine, emit, fromCallback, fromPromise, sendTo } from 'xstate';
import { faultyStore } from '../support/faulty-store.js';
import { counter } from '../support/machines.js';
import { describeStores, eventually, gate, newStore, open } from '../support/stores.js';

/** One step that does everything that a step can do to the outside. */
async function talkative(kind: 'sqlite' | 'postgres') {
  const out: string[] = [];
  const machine = createMachine({
    id: 'talker',
    initial: 'quiet',
    states: {
      quiet: { on: { GO: 'loud' } },
      loud: {
        entry: [
          () => out.push('action'),
          emit({ type: 'news' }),
          sendTo(actorRef('c'), { type: 'ADD', n: 1 }),
          sendTo(({ event }) => event.replyTo, { type: 'OK' }),
        ],
        invoke: [
          { src: write({ run: () => out.push('write') }) },
          { src: read(() => out.push('read')) },
          { src: fromPromise(async () => out.push('promise')) },
          { src: fromCallback(() => void out.push('subscription')) },
        ],
      },
    },
  });
  const faults = faultyStore();
  const runtime = await open({
    store: await newStore(kind),
    machines: [machine, counter],
    wrapStore: faults.wrapStore,
  });
  const other = await runtime.start(counter, { id: 'c' });
  const actor = await runtime.start(machine, { id: 't' });
  actor.on('news', () => out.push('emit'));
  const note = (what: string) => [() => out.push(what), () => {}] as const;
  other.waitFor(({ context }) => context.seen.length > 0).then(...note('message'));
  const go = () => actor.ask({ type: 'GO' }).then(() => out.push('reply'));
  const watch = () => void actor.waitFor(({ value }) => value === 'loud').then(...note('snapshot'));
  return { out, faults, runtime, actor, go, watch };
}

const EVERYTHING = ['action', 'emit', 'message', 'promise', 'read', 'reply', 'snapshot', 'subscription', 'write'];

describeStores('nothing leaves an actor before its step is committed', (kind) => {
  test('a commit that is held up holds up every effect, message, reply and observer', async () => {
    const { out, faults, runtime, go, watch } = await talkative(kind);
    const [reached, released] = [gate(), gate()];
    faults.next = [(commit) => (reached.resolve(), released.promise.then(commit))];
    const going = go();
    await reached.promise;
    watch();
    expect(await runtime.actors({ machine: 'talker' })).toMatchObject([{ value: 'quiet' }]);
    expect(out).toEqual([]);
    released.resolve();
    await going;
    await eventually(() => expect(out.toSorted()).toEqual(EVERYTHING));
  });

  test('a commit that fails lets nothing out, and the step can be taken again', async () => {
    const { out, faults, actor, go, watch } = await talkative(kind);
    watch();
    faults.next = [() => Promise.reject(new HoldfastError('STORE_FULL', 'full'))];
    await expect(go()).rejects.toMatchObject({ code: 'STORE_FULL' });
    expect((await actor.snapshot()).value).toBe('quiet');
    expect(out).toEqual([]);
    await go();
    await eventually(() => expect(out.toSorted()).toEqual(EVERYTHING));
  });
});
