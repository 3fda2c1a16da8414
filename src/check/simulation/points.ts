import type { StateValue } from 'xstate';
import { parentOf } from '../../actors/ids.js';
import type { Batch } from '../../stores/batch.js';
import { describeValue } from '../search/describe.js';

const MAX_NAMED = 2;

/** Names a commit by the roots that it writes. One that has work to do inside its transaction is not known in full yet. */
export function describeCommit(batch: Batch, prepares: boolean): string {
  if (prepares) return 'commit with slots or a transaction';
  const roots = batch.actors.filter(({ id }) => parentOf(id) === undefined);
  const named = roots
    .slice(0, MAX_NAMED)
    .map(({ id, state }) => `${id} in ${describeValue(JSON.parse(state) as StateValue)}`);
  if (roots.length > MAX_NAMED) named.push(`${roots.length - MAX_NAMED} more`);
  return `commit ${named.join(', ') || (batch.actors.length > 0 ? 'children' : 'no change')}`;
}
