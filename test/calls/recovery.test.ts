// The machines' recovery paths that a kill of our own process does not reach, on the simulator and on real Asterisk.
import { openRuntime } from 'holdfast';
import { callMachine, celFile, openAriLink } from 'holdfast/calls';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { ariGet, asteriskIsAvailable, startAsterisk, startSimulator, type TestPbx } from '../support/asterisk/index.js';

const hasAsterisk = await asteriskIsAvailable('call attempts on Asterisk');

for (const [name, start] of [
  ['the simulator', startSimulator],
  ['Asterisk', startAsterisk],
] as const) {
  describe.skipIf(name === 'Asterisk' && !hasAsterisk)(`call attempts on ${name}`, () => {
    let pbx: TestPbx;
    let link, attempt, runtime;

    beforeAll(async () => {
      pbx = await start();
      link = openAriLink({ ...pbx.ari, timing: { reconnect: { initialMs: 50, maxMs: 200 } } });
      const limits = { concurrency: 1, callsPerSecond: 50, ringTimeoutMs: 1000, maxTalkMs: 30_000 };
      attempt = callMachine({ link, cel: celFile(pbx.celPath), trunk: 'trunk', ...limits });
      await link.whenUp();
      runtime = await openRuntime({ store: ':memory:', machines: [attempt] });
    });
    afterEach(async () => {
      expect([await runtime.effects({ status: 'unknown' }), await ariGet(pbx.ari, 'channels')]).toEqual([[], []]);
    });
    afterAll(async () => {
      await runtime?.close();
      await link?.close();
      await pbx?.close();
    });

    const call = (number) => runtime.start(attempt, { id: number, input: { number } });
    const resultOf = async (actor) => (await actor.waitFor((snapshot) => snapshot.status === 'done')).output;
    const invitesTo = (number) => pbx.invites().filter((invite) => invite.number === number).length;

    test('a lost reply to a dial costs neither the outcome nor a second call', async () => {
      const dropped = pbx.faults.dropReply('channels.dial');
      const actor = await call('+12025550101');
      await dropped;
      pbx.faults.cutSockets();
      expect(await resultOf(actor)).toMatchObject({ outcome: 'busy', dialled: 'yes' });
      expect(invitesTo('+12025550101')).toBe(1);
    });

    test('a dial that never arrived is fenced, and not repeated', async () => {
      await link.whenUp();
      const dropped = pbx.faults.dropRequest('channels.dial');
      const actor = await call('+12025550100');
      await dropped;
      pbx.faults.cutSockets();
      expect(await resultOf(actor)).toMatchObject({ outcome: 'interrupted', dialled: 'maybe' });
      expect(invitesTo('+12025550100')).toBe(0);
    });

    test('a restart of the PBX ends an answered call, and the next one is dialled', async () => {
      const [first, second] = [await call('+12025550106'), await call('+12025550111')];
      await first.waitFor((snapshot) => snapshot.matches({ observed: { live: 'answered' } }));
      await pbx.restart();
      expect(await resultOf(first)).toMatchObject({ outcome: 'answered', end: { evidence: 'restart', at: null } });
      expect(await resultOf(second)).toMatchObject({ outcome: 'busy' });
      expect([invitesTo('+12025550106'), invitesTo('+12025550111')]).toEqual([1, 1]);
    });
  });
}
