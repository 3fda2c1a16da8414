// This machine has a bug: it can charge twice. `holdfast check examples/double-charge/order.ts` shows how.
import { write } from 'holdfast';
import { assign, setup } from 'xstate';

const charge = write({
  run: async ({ input, key }: { input: { bank: string; cents: number; attempt: number }; key: string }) => {
    await fetch(`${input.bank}/charges`, { method: 'POST', body: JSON.stringify({ ...input, key }) });
  },
});

export const order = setup({
  types: {
    input: {} as { bank: string; cents: number },
    context: {} as { bank: string; cents: number; attempt: number },
  },
  actors: { charge },
}).createMachine({
  id: 'order',
  context: ({ input }) => ({ ...input, attempt: 1 }),
  initial: 'open',
  states: {
    open: { on: { PAY: 'paying' } },
    paying: {
      invoke: { src: 'charge', input: ({ context }) => context, onDone: 'paid', onError: 'declined' },
      // The bug: no answer does not mean no charge, and the new attempt number makes the retry a new write.
      after: {
        30_000: {
          guard: ({ context }) => context.attempt < 3,
          target: 'paying',
          reenter: true,
          actions: assign({ attempt: ({ context }) => context.attempt + 1 }),
        },
      },
    },
    paid: { type: 'final' },
    declined: { type: 'final' },
  },
});
