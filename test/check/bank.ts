import { Refused, write } from 'holdfast';
import { defineModel, defineScenario } from 'holdfast/check';
import { assign, setup } from 'xstate';

// Sound programs for bugs to be planted under.

function orderWith(charge: any) {
  return setup({ actors: { charge } }).createMachine({
    id: 'order',
    context: { tips: 0 },
    on: { TIP: { actions: assign({ tips: ({ context }) => context.tips + 1 }) } },
    initial: 'paying',
    states: {
      paying: {
        invoke: {
          src: 'charge',
          input: ({ self }) => self.id,
          onDone: 'paid',
          onError: { target: 'paying', reenter: true },
        },
        after: { 30_000: { target: 'paying', reenter: true } },
      },
      paid: {},
    },
  });
}

type Bank = { charges: { key: string; order: string }[]; fenced: string[] };

function charge(bank: Bank, key: string, order: string) {
  if (bank.fenced.includes(key)) throw new Refused('That key is fenced.');
  bank.charges.push({ key, order });
}

function lookUp(bank: Bank, key: string, fence = true) {
  if (bank.charges.some((each) => each.key === key)) return { outcome: 'done' } as const;
  if (fence && !bank.fenced.includes(key)) bank.fenced.push(key);
  return { outcome: 'not-done' } as const;
}

const chargedOnce = ({ charges }: Bank) => new Set(charges.map(({ order }) => order)).size === charges.length;

export function bankModel({ fence }: { fence: boolean }) {
  const machine = orderWith(
    write({ run() {}, reconcile: () => ({ outcome: 'unknown' }), limits: { key: 'till', concurrency: 1 } }),
  );
  return defineModel<Bank>({
    name: 'bank',
    actors: { a: { machine, events: [{ event: { type: 'TIP' }, key: 'tip-1' }] }, b: { machine, events: [] } },
    world: { charges: [], fenced: [] },
    effects: {
      charge: {
        run: ({ world, key, input }) => charge(world, key, input),
        reconcile: ({ world, key }) => lookUp(world, key, fence),
      },
    },
    always: {
      'nobody is charged twice': ({ world }) => chargedOnce(world),
      'a tip counts once': ({ actors }) => actors.a.context.tips <= 1,
      'one charge is open at a time': ({ actors }) =>
        Object.values(actors)
          .flatMap(({ effects }) => effects)
          .filter(({ status }) => status === 'dispatching' || status === 'unknown').length <= 1,
    },
    eventually: {
      'both are paid': ({ actors, world }) =>
        world.charges.length === 2 && Object.values(actors).every(({ value }) => value === 'paid'),
    },
  });
}

export const bank = bankModel({ fence: true });

export function shopScenario({ fence }: { fence: boolean }) {
  return defineScenario<Bank>({
    name: 'shop',
    world: () => ({ charges: [], fenced: [] }),
    processes: {
      shop: async ({ world, network, open }) => {
        const machine = orderWith(
          write({
            run: ({ key, input }: any) => network.call('charge', () => charge(world, key, input)),
            reconcile: ({ key }) => network.call('look-up', () => lookUp(world, key, fence)),
          }),
        );
        const runtime = await open({ machines: [machine] });
        for (const id of ['a', 'b'])
          await (await runtime.start(machine, { id })).waitFor(({ value }) => value === 'paid');
      },
    },
    always: { 'nobody is charged twice': chargedOnce },
    eventually: { 'both are charged': ({ world }) => world.charges.length === 2 },
    count: ({ charges }) => ({ charges: charges.length }),
  });
}

export const shop = shopScenario({ fence: true });
