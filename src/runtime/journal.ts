import type { AnyEventObject, StateValue } from 'xstate';
import type { Cause, EntryKind } from '../actors/records.js';
import { revive, type ReviveRef } from '../base/decode.js';
import type { ActorCondition, ActorStatus, Db } from '../stores/tables.js';

/** One step of an actor, and how it stood afterwards. */
export interface JournalEntry {
  seq: number;
  at: number;
  kind: EntryKind;
  value: StateValue;
  status: ActorStatus;
  condition: ActorCondition;
  /** The result of an effect is not repeated here: the event has its `effectId`. */
  event?: AnyEventObject;
  /** The top-level context fields that the step replaced. On `started` and `migrated`, the whole context. */
  changes?: unknown;
  emitted?: AnyEventObject[];
  cause?: Cause;
}

export interface Page<Cursor> {
  /** Gives only what comes after this. */
  after?: Cursor;
  /** Without it, all are given. */
  limit?: number;
}

export async function readJournal(
  db: Db,
  uid: string,
  page: Page<number>,
  reviveRef: ReviveRef,
): Promise<JournalEntry[]> {
  const rows = await db
    .selectFrom('holdfast_journal')
    .selectAll()
    .where('uid', '=', uid)
    .where('seq', '>', page.after ?? 0)
    .orderBy('seq')
    .$if(page.limit !== undefined, (query) => query.limit(page.limit!))
    .execute();
  return rows.map(({ seq, at, entry }) => {
    const parsed = { seq, at, ...JSON.parse(entry) } as JournalEntry;
    if ('event' in parsed) parsed.event = revive(parsed.event, reviveRef) as AnyEventObject;
    if ('changes' in parsed) parsed.changes = revive(parsed.changes, reviveRef);
    if (parsed.emitted) parsed.emitted = parsed.emitted.map((event) => revive(event, reviveRef) as AnyEventObject);
    return parsed;
  });
}
