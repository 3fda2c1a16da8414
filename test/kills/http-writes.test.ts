import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { startReceiver } from '../support/receiver.js';
import { describeStores, eventually, newStore, open } from '../support/stores.js';
import { startWorker } from '../support/workers.js';
import { writer } from '../support/writer-machine.mjs';

const [ACTORS, WRITES, KILLS] = [300, 5, 12];
const seed = Number(process.env.SEED ?? 1);

describeStores('real processes under SIGKILL', (kind) => {
  test(
    `${ACTORS} actors make ${WRITES} HTTP writes each through ${KILLS} kills, and each arrives exactly once`,
    { timeout: 300_000 },
    async () => {
      const random = fc.sample(fc.noBias(fc.nat(999)), { seed, numRuns: 20_000 });
      const roll = (below: number) => Math.floor(((random.pop() ?? 0) / 1000) * below);
      // Requests wait at this mark until the next kill, so that each kill falls in the middle of work however fast it is.
      let killAt = 0;
      const receiver = await startReceiver(async (phase) => {
        await setTimeout(roll(20));
        while (phase === 'before' && receiver.applied.length >= killAt) await setTimeout(5);
      });
      const ids = Array.from({ length: ACTORS }, (_, n) => `writer-${n}`);
      const orders = { store: await newStore(kind), ids, input: { url: receiver.url, writes: WRITES } };
      const workers = Array.from({ length: kind === 'postgres' ? 2 : 1 }, () => startWorker(orders));
      for (let kill = 0; kill < KILLS; kill++) {
        killAt = 20 + kill * 115 + roll(100);
        await eventually(() => expect(receiver.applied.length).toBeGreaterThanOrEqual(killAt - 10));
        const victim = roll(workers.length);
        await workers[victim].kill();
        workers[victim] = startWorker(orders);
      }
      killAt = Infinity;
      await Promise.all(workers.map((worker) => worker.said('written')));
      await Promise.all(workers.map((worker) => worker.kill()));

      const expected = ids.flatMap((id) => Array.from({ length: WRITES }, (_, n) => `${id}#${n}`));
      expect(receiver.applied.map(({ name }) => name).sort(), `Replay with SEED=${seed}`).toEqual(expected.sort());
      const ledger = await (await open({ store: orders.store, machines: [writer] })).effects();
      const keysOf = (status: string) => ledger.filter((effect) => effect.status === status).map(({ key }) => key);
      expect(keysOf('done')).toEqual(receiver.applied.map(({ key }) => key).sort());
      expect(keysOf('not-done')).toEqual([...receiver.fenced].sort());
      expect(ledger).toHaveLength(ACTORS * WRITES + receiver.fenced.size);
      const reconciled = ledger.filter(({ evidence }) => evidence.some(({ by }) => by === 'recovery'));
      expect(new Set(reconciled.map(({ status }) => status))).toEqual(new Set(['done', 'not-done']));
      console.log(
        `${kind}: ${reconciled.length} writes became unknown, of which ${receiver.fenced.size} proved not-done`,
      );
    },
  );
});
