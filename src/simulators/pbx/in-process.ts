import type { CelLog } from '../../agent/ari/cel.js';
import type { AriLink } from '../../agent/ari/link.js';
import type { AriConnection, AriConnectionListener, AriConnector } from '../../agent/ari/protocol.js';
import { ReconnectingLink, type LinkTiming } from '../../agent/ari/reconnecting-link.js';
import { Network, type Faults } from './network.js';
import { Pbx, type PbxOptions } from './pbx.js';

export interface InProcessPbx {
  pbx: Pbx;
  faults: Faults;
  cel: CelLog;
  /** The raw connection, for a simulation to put its own faults around. */
  connector(app: string): AriConnector;
  /** The real link, with its deadlines and reconnection, over function calls in place of sockets. */
  openLink(options?: { app?: string; timing?: Partial<LinkTiming> }): AriLink;
}

/** The simulated PBX with no socket, thread or file, so that a virtual clock decides all that happens. */
export function simulatePbx(options: PbxOptions = {}): InProcessPbx {
  const pbx = new Pbx(options);
  const network = new Network(pbx);
  const end = (): { file: string; offset: number } => ({ file: 'simulator', offset: pbx.cel.length });
  const connector =
    (app: string): AriConnector =>
    (listener) =>
      connect(network, app, listener);
  return {
    pbx,
    connector,
    faults: network,
    cel: {
      end: async () => end(),
      read: async (channelId, from) => ({
        rows: pbx.cel.slice(from.offset).filter((row) => row.channelId === channelId),
        next: end(),
      }),
    },
    openLink: ({ app = 'holdfast', timing } = {}) => new ReconnectingLink(connector(app), app, pbx.clock, timing),
  };
}

function connect(network: Network, app: string, listener: AriConnectionListener): AriConnection {
  // Nothing calls back into the link from inside one of its own calls, as nothing would over a socket.
  const socket = network.reachable
    ? network.openSocket(app, {
        send: (event) => queueMicrotask(() => listener.event(event)),
        disconnect: () => queueMicrotask(() => listener.closed('the event socket closed')),
      })
    : undefined;
  queueMicrotask(() => (socket ? listener.opened() : listener.closed('the simulated PBX is unreachable')));
  return {
    async request(operation, parameters) {
      if (!network.reachable) return { kind: 'not-sent', reason: 'the simulated PBX is unreachable' };
      const reply = network.request(operation, parameters);
      if (!reply) return new Promise(() => {});
      return {
        kind: 'reply',
        status: reply.status,
        body: reply.status < 300 ? reply.body : JSON.stringify(reply.body),
      };
    },
    ping: () => queueMicrotask(() => socket?.isSilent() || listener.pong()),
    close: async () => socket?.close(),
  };
}
