import { type Batch, BATCH_WRITES, type BatchWrite, rowsOf } from '../batch.js';
import type { Ticket } from '../store.js';
import { SERVER_NOW_MS, type Statement } from './postgres-connection.js';

/** Locks the lane's row, which a takeover must update too, and yields no row if this commit may not land. */
const FENCE = `
  update holdfast_lanes set commit_no = $3 where worker = $1 and lane = $2 and void_no < $3
    and exists (select from holdfast_workers where id = $1 and expires_at > ${SERVER_NOW_MS})
  returning 1`;

const TYPE_OIDS = { text: 25, bigint: 20 };

/** A whole commit as one statement, so one round trip. It returns a row unless it was fenced. */
export function commitStatement(ticket: Ticket, batch: Batch, texts: Map<string, string>): Statement {
  const writes = BATCH_WRITES.filter((write) => rowsOf(batch, write).length > 0);
  const name = `holdfast:${writes.map((write) => BATCH_WRITES.indexOf(write)).join(',')}`;
  if (!texts.has(name)) texts.set(name, textOf(writes));
  const values: unknown[] = [ticket.worker, ticket.lane, ticket.no];
  for (const write of writes) {
    const rows = rowsOf(batch, write);
    for (const [column, type] of Object.entries(write.columns)) values.push(binaryArray(rows, column, type));
  }
  return { name, text: texts.get(name)!, values };
}

function textOf(writes: BatchWrite[]): string {
  let parameter = 3;
  const parts = writes.map(({ list, table, columns, onConflict }) => {
    const names = Object.keys(columns).join(', ');
    const arrays = Object.values(columns).map((type) => `$${++parameter}::${type}[]`);
    const rows = `select * from unnest(${arrays.join(', ')}) where exists (select from fence)`;
    return onConflict === undefined
      ? `${list} as (delete from ${table} where (${names}) in (${rows}))`
      : `${list} as (insert into ${table} (${names}) ${rows} ${onConflict})`;
  });
  return `with ${[`fence as (${FENCE})`, ...parts].join(',\n')} select from fence`;
}

/** One column in PostgreSQL's binary array format. The text format would escape every quote of every snapshot. */
function binaryArray(rows: Record<string, string | number | null>[], column: string, type: 'text' | 'bigint'): Buffer {
  let sizeBytes = 20;
  for (const row of rows) {
    const value = row[column];
    sizeBytes += 4 + (typeof value === 'string' ? Buffer.byteLength(value) : 8);
  }
  const buffer = Buffer.allocUnsafe(sizeBytes);
  let offset = 0;
  // Dimensions, "may hold nulls", element type, length, first index.
  for (const field of [1, 1, TYPE_OIDS[type], rows.length, 1]) offset = buffer.writeInt32BE(field, offset);
  for (const row of rows) {
    const value = row[column];
    if (typeof value === 'string') {
      const written = buffer.write(value, offset + 4);
      offset = buffer.writeInt32BE(written, offset) + written;
    } else if (typeof value === 'number') {
      offset = buffer.writeInt32BE(8, offset);
      offset = buffer.writeInt32BE(Math.floor(value / 2 ** 32), offset);
      offset = buffer.writeUInt32BE(value >>> 0, offset);
    } else {
      offset = buffer.writeInt32BE(-1, offset);
    }
  }
  return buffer.subarray(0, offset);
}
