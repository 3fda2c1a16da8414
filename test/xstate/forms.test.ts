import { actorRef, VirtualClock, write } from 'holdfast';
import { describe, expect, test } from 'vitest';
import {
  assign,
  createActor,
  createMachine,
  forwardTo,
  fromCallback,
  fromEventObservable,
  fromObservable,
  fromPromise,
  sendTo,
  setup,
} from 'xstate';
import { counter, inState, payer } from '../support/machines.js';
import { describeStores, never, newStore, open } from '../support/stores.js';

/** Runs `build` again for each process, so that nothing can be found again by the identity of a function. */
async function restartable(build: () => any, kind: 'sqlite' | 'postgres' = 'sqlite') {
  const store = await newStore(kind);
  const clock = new VirtualClock();
  let runtime: Awaited<ReturnType<typeof open>> | undefined;
  return async () => {
    await runtime?.close({ timeoutMs: 0 });
    const machine = build();
    runtime = await open({ store, machines: [machine, counter], clock });
    const actor = await runtime.start(machine, { id: 'root' });
    await clock.advance(0);
    return { runtime, actor, clock };
  };
}

describeStores('references', (kind) => {
  test('in context and events reach the same child, parent or other root after a restart', async () => {
    const boot = await restartable(() => {
      const child = createMachine({
        on: {
          PING: {
            actions: sendTo(
              ({ event }) => event.from,
              ({ self }) => ({ type: 'PONG', from: self }),
            ),
          },
        },
      });
      return createMachine({
        id: 'parent',
        context: ({ spawn }) => ({ child: spawn(child), peer: actorRef('tally') }),
        on: {
          GO: {
            actions: sendTo(
              ({ context }) => context.child,
              ({ self }) => ({ type: 'PING', from: self }),
            ),
          },
          PONG: {
            actions: sendTo(
              ({ context }) => context.peer,
              ({ context, event }) => ({ type: 'ADD', n: event.from === context.child }),
            ),
          },
        },
      });
    }, kind);
    await (await boot()).runtime.start(counter, { id: 'tally' });
    const { runtime, actor } = await boot();
    await actor.send({ type: 'GO' });
    expect((await runtime.actor('tally').waitFor(({ context }) => context.seen.length > 0)).context.seen).toEqual([
      true,
    ]);
  });
});

describe('forms that need no change', () => {
  test('logic that is made inside an assign is found again, with what it closed over', async () => {
    const reconciled: string[] = [];
    const boot = await restartable(() => {
      const pay = ({ spawn, event }: any) =>
        spawn(write({ run: never, reconcile: () => (reconciled.push(event.to), { outcome: 'done' }) }));
      return createMachine({ id: 'closures', context: {}, on: { PAY: { actions: assign({ last: pay }) } } });
    });
    const { actor } = await boot();
    for (const to of ['first', 'second']) await actor.send({ type: 'PAY', to });
    const { runtime } = await boot();
    expect(reconciled).toEqual(['first', 'second']);
    expect((await runtime.effects()).map(({ status }) => status)).toEqual(['done', 'done']);
  });

  test('finding it again repeats nothing that its step sent', async () => {
    const boot = await restartable(() => {
      const add = ({ context, spawn }: any) => (context.tally.send({ type: 'ADD', n: 1 }), spawn(createMachine({})));
      return createMachine({
        id: 'sender',
        context: ({ spawn }) => ({ tally: spawn(counter, { id: 'tally' }) }),
        on: { GO: { actions: assign({ item: add }) } },
      } as any);
    });
    await (await boot()).actor.send({ type: 'GO' });
    await boot();
    const { runtime, actor } = await boot();
    await actor.send({ type: 'WAKE' });
    expect((await runtime.actor('root~/tally.1').snapshot()).context.seen).toEqual([1]);
  });

  test('a callback gets an event that was held through a pause, and cannot end the process with a bad one', async () => {
    const echo = fromCallback(({ receive, sendBack, input }: any) =>
      receive((event: any) => (input.send({ type: 'BAD', f() {} }), sendBack(event))),
    );
    const machine = createMachine({
      id: 'talker',
      invoke: { id: 'echo', src: echo, input: ({ self }) => self },
      initial: 'a',
      states: { a: { on: { SAY: { actions: sendTo('echo', { type: 'ECHO' }) }, ECHO: 'b' } }, b: {} },
    });
    const runtime = await open({ machines: [machine] });
    const actor = await runtime.start(machine, { id: 't' });
    await actor.pause();
    await Promise.all([actor.send({ type: 'SAY' }), actor.resume()]);
    await actor.waitFor(inState('b'));
    expect(runtime.reports).toMatchObject([{ kind: 'message.undeliverable', error: { details: { path: 'event.f' } } }]);
  });

  test("a guard reads a child machine's snapshot", async () => {
    const boot = await restartable(() =>
      setup({ actors: { counter } }).createMachine({
        id: 'reader',
        context: ({ spawn }) => ({ child: spawn('counter', { id: 'child' }) }),
        initial: 'filling',
        states: {
          filling: {
            on: {
              ADD: { actions: forwardTo('child') },
              CHECK: { guard: ({ context }) => context.child.getSnapshot().context.seen.length > 0, target: 'full' },
            },
          },
          full: {},
        },
      }),
    );
    const first = await boot();
    expect(await first.actor.send({ type: 'CHECK' })).toMatchObject({ changed: false });
    await first.actor.send({ type: 'ADD', n: 1 });
    const { actor } = await boot();
    await actor.send({ type: 'CHECK' });
    expect((await actor.snapshot()).value).toBe('full');
  });

  test('a callback talks both ways, is cleaned up, and is started again after a restart', async () => {
    let live = 0;
    const boot = await restartable(() => {
      const echo = fromCallback(({ receive, sendBack }) => {
        live++;
        receive((event) => sendBack(event));
        return () => live--;
      });
      return payer(echo, { on: { SAY: { actions: sendTo('pay', { type: 'ECHO' }) }, ECHO: 'paid' } });
    });
    await boot();
    const { actor } = await boot();
    expect(live).toBe(1);
    await actor.send({ type: 'SAY' });
    await actor.waitFor(inState('paid'));
    expect(live).toBe(0);
  });

  test('observables deliver values, events and their end', async () => {
    const source = (values: unknown[], end: (observer: any) => void) => () => ({
      subscribe: (observer: any) => (
        values.forEach((value) => observer.next(value)),
        end(observer),
        { unsubscribe() {} }
      ),
    });
    const note = assign({
      seen: ({ context, event }: any) => [
        ...context.seen,
        event.snapshot?.context ?? event.error?.message ?? event.type,
      ],
    });
    const config = {
      id: 'observer',
      context: { seen: [] },
      on: { TICK: { actions: note } },
      initial: 'values',
      states: {
        values: {
          invoke: {
            src: fromObservable(source([1, 2], (observer) => observer.complete())),
            onSnapshot: { actions: note },
            onDone: 'events',
          },
        },
        events: {
          invoke: {
            src: fromEventObservable(source([{ type: 'TICK' }], (observer) => observer.error(new Error('dry')))),
            onError: { target: 'end', actions: note },
          },
        },
        end: {},
      },
    };
    const machine = createMachine(config as any);
    const actor = await (await open({ machines: [machine] })).start(machine, { id: 'o' });
    expect((await actor.waitFor(inState('end'))).context.seen).toEqual(
      createActor(machine).start().getSnapshot().context.seen,
    );
    expect((await actor.snapshot()).context.seen).toHaveLength(5);
  });

  test('a plain action that sends, throws or rejects runs after the commit and harms no step', async () => {
    const actions = [
      ({ self }: any) => self.send({ type: 'NEXT' }),
      () => expect.unreachable('first'),
      async () => expect.unreachable('second'),
    ];
    const machine = createMachine({
      id: 'actor',
      initial: 'a',
      states: { a: { entry: actions, on: { NEXT: 'b' } }, b: {} },
    });
    const runtime = await open({ machines: [machine] });
    await (await runtime.start(machine, { id: 'a' })).waitFor(inState('b'));
    expect(runtime.reports.map(({ kind }) => kind)).toEqual(['callback.failed', 'callback.failed']);
  });

  test('a restore takes no eventless transition, runs no action and emits nothing', async () => {
    let open = false;
    let actions = 0;
    const boot = await restartable(() =>
      createMachine({
        id: 'door',
        initial: 'shut',
        states: {
          shut: {
            entry: () => actions++,
            invoke: { src: fromCallback(() => {}) },
            always: { guard: () => open, target: 'ajar' },
          },
          ajar: {},
        },
      }),
    );
    await boot();
    open = true;
    const { runtime, actor } = await boot();
    expect([(await actor.snapshot()).value, actions, (await runtime.journal('root')).length]).toEqual(['shut', 1, 1]);
    await actor.send({ type: 'RECHECK' });
    expect((await actor.snapshot()).value).toBe('ajar');
  });
});

describe('forms that cannot be made durable get NOT_DURABLE', () => {
  const reads = (ref: (args: any) => any) => ({
    guard: (args: any) => ref(args).getSnapshot().status === 'active',
    actions: () => {},
  });
  const custom = {
    getInitialSnapshot: () => ({ status: 'active' }),
    transition: (snapshot: any) => snapshot,
    getPersistedSnapshot: (snapshot: any) => snapshot,
    start() {},
  };

  test.each([
    ["reading a promise child's snapshot", reads(({ context }) => context.promise)],
    ["reading another root's snapshot", reads(({ context }) => context.peer)],
    [
      'subscribing to a reference',
      { actions: assign(({ context }: any) => (context.promise.subscribe(() => {}), {})) },
    ],
    ['sending to an actor made with createActor', { actions: sendTo(createActor(counter), { type: 'ADD' }) }],
    ['custom logic with a start function', { actions: assign({ custom: ({ spawn }: any) => spawn(custom) }) }],
  ])('%s', async (_, transition) => {
    const context = ({ spawn }: any) => ({ promise: spawn(fromPromise(never)), peer: actorRef('peer') });
    const machine = createMachine({ id: 'form', context, on: { GO: transition } } as any);
    const actor = await (await open({ machines: [machine] })).start(machine, { id: 'f' });
    await expect(actor.send({ type: 'GO' })).rejects.toMatchObject({
      code: 'ACTOR_QUARANTINED',
      details: { cause: 'NOT_DURABLE' },
    });
  });

  test('changing the context in a plain action', async () => {
    const machine = createMachine({
      id: 'mutant',
      context: () => ({ n: 0 }),
      on: { BUMP: { actions: ({ context }) => context.n++ }, COPY: { actions: assign({}) } },
    });
    const runtime = await open({ machines: [machine] });
    const actor = await runtime.start(machine, { id: 'm' });
    await actor.send({ type: 'BUMP' });
    await actor.send({ type: 'COPY' });
    expect((await actor.snapshot()).context.n).toBe(0);
    expect(runtime.reports).toMatchObject([{ error: { code: 'NOT_DURABLE' } }]);
  });

  test('a subscription that sends what cannot be stored fails with the path', async () => {
    const machine = payer(
      fromCallback(({ sendBack }) => void setImmediate(() => sendBack({ type: 'DATA', done() {} }))),
    );
    const actor = await (await open({ machines: [machine] })).start(machine, { id: 'p' });
    expect((await actor.waitFor(inState('failed'))).context.error.details.path).toBe('event.done');
  });

  test('children that nest without end are refused', async () => {
    const deeper: any = createMachine({
      id: 'deeper',
      context: {},
      entry: assign({ child: ({ spawn }) => spawn(deeper) }),
    });
    await expect((await open({ machines: [deeper] })).start(deeper, { id: 'd' })).rejects.toMatchObject({
      code: 'LIMIT_EXCEEDED',
    });
  });
});
