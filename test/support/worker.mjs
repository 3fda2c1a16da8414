// A program on the library, for tests to kill and freeze. It takes its orders as JSON in its first argument.
import { openRuntime } from 'holdfast';
import { writer } from './writer-machine.mjs';

const { ids = [], input, ...options } = JSON.parse(process.argv[2]);
process.on('disconnect', () => process.exit(1));
const runtime = await openRuntime({
  ...options,
  machines: [writer],
  report: ({ kind }) => process.send({ report: kind }),
});
process.on('message', async ({ id, event }) => {
  await runtime.actor(id).send(event);
  process.send({ sent: event });
});
process.send({ ready: true });
const actors = await Promise.all(ids.map((id) => runtime.start(writer, { id, input })));
await Promise.all(actors.map((actor) => actor.waitFor(({ value }) => value === 'written')));
process.send({ written: true });
