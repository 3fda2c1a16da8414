import { assign, createMachine, setup } from 'xstate';

export const counter = createMachine({
  id: 'counter',
  context: { seen: [] as unknown[] },
  initial: 'open',
  states: {
    open: {
      on: {
        ADD: { actions: assign({ seen: ({ context, event }) => [...context.seen, event.n] }) },
        POISON: {
          actions: assign(() => {
            throw new Error('bad event');
          }),
        },
        END: 'closed',
      },
    },
    closed: { type: 'final' },
  },
});

/** Invokes one effect with its input, and notes all that it hears of it. */
export function payer(pay: any, paying: object = {}, id = 'payer') {
  const hear = assign(({ context, event }: any) => ({ heard: [...context.heard, event.type], last: event }));
  return setup({ actors: { pay } }).createMachine({
    id,
    context: ({ input }: any) => ({ input, heard: [] }),
    initial: 'paying',
    on: { 'effect.*': { actions: hear }, LEAVE: '.away', PAY: { target: '.paying', reenter: true }, END: '.ended' },
    states: {
      paying: {
        invoke: {
          id: 'pay',
          src: 'pay',
          input: ({ context, event }: any) => event.input ?? context.input,
          onDone: { target: 'paid', actions: assign({ output: ({ event }: any) => event.output }) },
          onError: { target: 'failed', actions: assign({ error: ({ event }: any) => event.error }) },
        },
        ...paying,
      },
      away: {},
      paid: {},
      failed: {},
      ended: { type: 'final' },
    },
  } as any);
}

export const inState = (value: string) => (snapshot: { matches(value: any): boolean }) => snapshot.matches(value);
