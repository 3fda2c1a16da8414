import { Refused, write } from 'holdfast';
import { assign, setup } from 'xstate';

const post = write({
  run: async ({ input: { url, name }, key, signal }) => {
    const response = await fetch(`${url}/write?${new URLSearchParams({ name, key, pid: process.pid })}`, {
      method: 'POST',
      signal,
    });
    if (response.status === 409) throw new Refused('The key is fenced.');
  },
  reconcile: async ({ input: { url }, key, signal }) => ({
    outcome: await (await fetch(`${url}/look-up?key=${key}`, { signal })).text(),
  }),
});

/** Makes `input.writes` HTTP writes in turn. It tries one again only when that one is proven not to have happened. */
export const writer = setup({ actors: { post } }).createMachine({
  id: 'writer',
  context: ({ input }) => ({ ...input, made: 0, notes: [] }),
  on: { NOTE: { actions: assign({ notes: ({ context, event }) => [...context.notes, event.note] }) } },
  initial: 'deciding',
  states: {
    deciding: { always: [{ guard: ({ context }) => context.made < context.writes, target: 'writing' }, 'written'] },
    writing: {
      invoke: {
        src: 'post',
        input: ({ context, self }) => ({ url: context.url, name: `${self.id}#${context.made}` }),
        onDone: { target: 'deciding', actions: assign({ made: ({ context }) => context.made + 1 }) },
        onError: 'deciding',
      },
    },
    written: {},
  },
});
