// One suite for the simulator and for real Asterisk: whatever the machines rely on must hold on both.
import { randomUUID } from 'node:crypto';
import { inspect } from 'node:util';
import { celFile, openAriLink } from 'holdfast/calls';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { asteriskIsAvailable, startAsterisk, startSimulator, type TestPbx } from '../support/asterisk/index.js';

const hasAsterisk = await asteriskIsAvailable('the ARI link on Asterisk');
const eventually = <T>(check: () => T) => vi.waitFor(check, { timeout: 20_000, interval: 20 });

for (const [name, start] of [
  ['the simulator', startSimulator],
  ['Asterisk', startAsterisk],
] as const) {
  describe.skipIf(name === 'Asterisk' && !hasAsterisk)(`the ARI link on ${name}`, () => {
    let pbx: TestPbx;
    let link;
    const signals = [];

    beforeAll(async () => {
      pbx = await start();
      const timing = {
        requestTimeoutMs: 1500,
        pingIntervalMs: 100,
        pongTimeoutMs: 2000,
        reconnect: { initialMs: 50, maxMs: 200 },
      };
      link = openAriLink({ ...pbx.ari, timing });
      link.subscribe((signal) => signals.push(signal));
      await link.whenUp();
    });
    afterAll(async () => {
      await link?.close();
      await pbx?.close();
    });

    const invitesTo = (number) => pbx.invites().filter((invite) => invite.number === number);
    const eventsOf = (id) =>
      signals.flatMap(({ event }) => ((event?.channel ?? event?.peer)?.id === id ? [event] : []));
    const seen = (id, matches) =>
      eventually(() => eventsOf(id).find(matches) ?? expect.unreachable(`no such event for ${id}`));
    const ended = (id) => seen(id, (event) => event.type === 'ChannelDestroyed');
    const reached = (id, state) => seen(id, (event) => event.channel?.state === state);
    const celOf = async (id) => (await celFile(pbx.celPath).read(id, { file: '', offset: 0 })).rows;
    const connections = () => signals.filter(({ status }) => status?.up).length;

    async function create(number, fields = {}) {
      const channel = { channelId: randomUUID(), number, trunk: 'trunk', lifetimeMs: 60_000, ...fields };
      const earlier = eventsOf(channel.channelId).length;
      await link.create(channel);
      await eventually(() => expect(eventsOf(channel.channelId)[earlier]?.type).toBe('StasisStart'));
      return channel.channelId;
    }

    async function call(number, fields = {}, ringTimeoutMs = 30_000) {
      const id = await create(number, fields);
      await link.dial(id, ringTimeoutMs);
      return id;
    }

    test.each([
      ['+12025550101', 17, 486],
      ['+12025550102', 1, 404],
      ['+12025550103', 34, 503],
      ['+12025550104', 21, 603],
      ['+12025550105', 19, 480],
    ])('a call to %s ends with cause %i and SIP status %i, in the event and in the CEL', async (number, cause, sip) => {
      const id = await call(number, {}, 1000);
      expect(await ended(id)).toMatchObject({ cause, tech_cause: sip });
      await eventually(async () =>
        expect(await celOf(id)).toMatchObject([
          { event: 'CHAN_START' },
          { event: 'HANGUP', cause },
          { event: 'CHAN_END' },
        ]),
      );
      expect(invitesTo(number)).toHaveLength(1);
    });

    test('a created channel enters Stasis and calls nobody; hanging it up fences a late dial', async () => {
      const id = await create('+12025550110');
      expect(await link.channel(id)).toEqual({ id, state: 'Down' });
      expect(await link.hangUp(id)).toBe(true);
      expect(await ended(id)).toMatchObject({ cause: 16 });
      await expect(link.dial(id, 1000)).rejects.toMatchObject({ code: 'ARI_REFUSED', status: 404 });
      expect(await link.hangUp(id)).toBe(false);
      expect(invitesTo('+12025550110')).toEqual([]);
    });

    test('a channel that expires without a dial ends exactly as a declined call does', async () => {
      const id = await create('+12025550116', { lifetimeMs: 300 });
      expect(await ended(id)).toMatchObject({ cause: 21, tech_cause: 603 });
      expect(invitesTo('+12025550116')).toEqual([]);
    });

    test('an id is refused while its call lives, and calls again once it has ended', async () => {
      const channelId = await call('+12025550117');
      await reached(channelId, 'Up');
      await expect(create('+12025550117', { channelId })).rejects.toMatchObject({ code: 'ARI_REFUSED', status: 409 });
      await expect(link.dial(channelId, 1000)).rejects.toMatchObject({ status: 409 });
      // On a kept-alive connection Asterisk would answer this with the earlier 409.
      await expect(create('+12025550117', { trunk: 'missing' })).rejects.toMatchObject({ status: 500 });
      await link.hangUp(channelId);
      await ended(channelId);
      await call('+12025550117', { channelId });
      await eventually(() => expect(invitesTo('+12025550117')).toHaveLength(2));
      await link.hangUp(channelId);
    });

    test('a lost reply leaves the dial in doubt; the deadline neither hangs up nor dials again', async () => {
      const id = await create('+12025550115');
      void pbx.faults.dropReply('channels.dial');
      await expect(link.dial(id, 30_000)).rejects.toMatchObject({ code: 'ARI_IN_DOUBT' });
      expect(await link.channel(id)).toEqual({ id, state: 'Ringing' });
      expect(invitesTo('+12025550115')).toHaveLength(1);
      await link.hangUp(id);
    });

    test('in a gap nothing is sent, calls end on time, events are lost, and the CEL has the end', async () => {
      const brief = await call('+12025550118', { lifetimeMs: 1500 });
      const lasting = await call('+12025550119');
      await reached(lasting, 'Up');
      const before = { connections: connections(), status: link.status() };
      pbx.faults.partition(true);
      await eventually(() => expect(link.status().up).toBe(false));
      await expect(link.hangUp(lasting)).rejects.toMatchObject({ code: 'ARI_NOT_SENT' });
      await eventually(async () =>
        expect((await celOf(brief)).map((row) => row.event)).toEqual(['CHAN_START', 'ANSWER', 'HANGUP', 'CHAN_END']),
      );
      pbx.faults.partition(false);
      await link.whenUp();

      expect(connections()).toBe(before.connections + 1);
      expect(link.status()).toEqual(before.status);
      expect(await link.channels()).toEqual([{ id: lasting, state: 'Up' }]);
      await link.hangUp(lasting);
      await ended(lasting);
      expect(eventsOf(brief).map((event) => event.type)).not.toContain('ChannelDestroyed');
    });

    test('a silent socket is noticed and replaced', async () => {
      const before = connections();
      pbx.faults.silenceSockets();
      await eventually(() => expect(connections()).toBe(before + 1));
      expect(signals).toContainEqual({ type: 'status', status: { up: false, reason: 'a ping got no answer' } });
      expect(await ended(await call('+12025550121'))).toMatchObject({ cause: 17 });
    });

    test('a wrong password is named, shown nowhere, and harms no other link', async () => {
      const password = 'not/the password';
      const other = openAriLink({ ...pbx.ari, password, app: 'other' });
      onTestFinished(() => other.close());
      await eventually(() => expect(other.status().reason).toMatch(/refused the user or the password/));
      const error = await other.whenUp(1).catch((thrown) => thrown);
      expect(error.code).toBe('ARI_UNAVAILABLE');
      expect(inspect([error, other], { depth: 8 })).not.toContain(password);
      expect(inspect([link, await link.channels()], { depth: 8 })).not.toContain(pbx.ari.password);
    });

    test('a link whose application is taken over says so', async () => {
      const other = openAriLink(pbx.ari);
      await eventually(() => expect(signals.map(({ status }) => status?.reason).join()).toMatch(/took over/));
      await other.close();
      await link.whenUp();
    });

    if (name === 'Asterisk') {
      test('the far end sees the caller id', async () => {
        await ended(await call('+12025550131', { callerId: '+12025550199' }));
        expect(invitesTo('+12025550131')).toMatchObject([{ callerId: '+12025550199' }]);
      });
    }

    test('after a restart the start time differs, and the call is gone with no end row', async () => {
      const id = await call('+12025550120');
      await eventually(async () => expect(await celOf(id)).toHaveLength(2));
      const { asteriskStartedAt } = link.status();
      await pbx.restart();
      await eventually(() => expect(link.status().asteriskStartedAt).toBeGreaterThan(asteriskStartedAt));
      expect(await link.channel(id)).toBeUndefined();
      expect((await celOf(id)).map((row) => row.event)).toEqual(['CHAN_START', 'ANSWER']);
    });
  });
}
