import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { onTestFinished } from 'vitest';

/**
 * The far end of HTTP writes, in the test's process, which is never the one that is killed. It applies every request
 * that reaches it, duplicates too. Its look-up fences a key that it has not seen.
 */
export async function startReceiver(
  delay: (phase: 'before' | 'after', name: string) => Promise<unknown> | void = () => {},
) {
  const applied: { name: string; key: string; pid: number }[] = [];
  const fenced = new Set<string>();
  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url!, 'http://127.0.0.1');
    const [name, key] = [searchParams.get('name')!, searchParams.get('key')!];
    if (pathname === '/look-up') {
      const seen = applied.some((each) => each.key === key);
      if (!seen) fenced.add(key);
      return void response.end(seen ? 'done' : 'not-done');
    }
    await delay('before', name);
    if (fenced.has(key)) return void response.writeHead(409).end();
    applied.push({ name, key, pid: Number(searchParams.get('pid')) });
    await delay('after', name);
    response.end();
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 2048 }), 'listening');
  onTestFinished(() => void (server.closeAllConnections(), server.close()));
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, applied, fenced };
}
