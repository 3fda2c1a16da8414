import type { Kysely } from 'kysely';
import { hasCode, HoldfastError } from '../base/errors.js';
import type { AnyTables } from './application.js';
import { FORMAT_VERSIONS } from './schema.js';
import { type Dialect, queryBuilder, type Session } from './session.js';
import type { Store } from './store.js';
import type { Db, IdentityRow } from './tables.js';

/** One change to the application's tables. It runs once in the life of a store. */
export type TableMigration = (db: Kysely<AnyTables>, dialect: Dialect) => Promise<unknown>;

/** Lists of migrations, by the name of the part that owns the tables. A list may only grow. */
export type TableMigrations = Record<string, TableMigration[]>;

const OWN_SCHEMA = 'holdfast';
const APPLICATION = 'application:';

/**
 * Brings Holdfast's tables and the application's up to date, all in one transaction, so that a kill leaves the old
 * format or the new one. Gives the store's identity, and refuses a backup.
 */
export async function migrate(store: Store, tables: TableMigrations, newId: () => string): Promise<IdentityRow> {
  // Most opens have nothing to do, and should not hold up the other workers' transactions to find that out.
  if (await isUpToDate(store.db, tables)) return readIdentity(store.db);
  return store.transaction(
    async (session) => {
      const db = queryBuilder(session);
      const created = (await upgradeFormat(session)) === 0;
      if (created) await db.insertInto('holdfast_identity').values({ epoch: newId(), restored: 0 }).execute();
      const identity = await readIdentity(db);
      for (const [name, migrations] of Object.entries(tables)) {
        await upgrade(db, APPLICATION + name, migrations, (migration) => migration(db, session.dialect));
      }
      return identity;
    },
    { unhurried: true },
  );
}

async function isUpToDate(db: Db, tables: TableMigrations): Promise<boolean> {
  const rows = await db
    .selectFrom('holdfast_schemas')
    .selectAll()
    .execute()
    .catch((error: unknown) => (hasCode(error, 'STORE_REJECTED') ? [] : Promise.reject(error)));
  const found = new Map(rows.map(({ name, version }) => [name, version]));
  const isCurrent = ([name, migrations]: [string, TableMigration[]]): boolean =>
    (found.get(APPLICATION + name) ?? 0) === migrations.length;
  return found.get(OWN_SCHEMA) === FORMAT_VERSIONS.length && Object.entries(tables).every(isCurrent);
}

/** Gives the format version that the store had. */
export async function upgradeFormat(session: Session): Promise<number> {
  await session.query('create table if not exists holdfast_schemas (name text primary key, version integer not null)');
  return upgrade(queryBuilder(session), OWN_SCHEMA, FORMAT_VERSIONS, async (version) => {
    for (const statement of version(session.dialect)) await session.query(statement);
  });
}

async function upgrade<T>(db: Db, name: string, steps: T[], apply: (step: T) => Promise<unknown>): Promise<number> {
  const found = await versionOf(db, name);
  if (found > steps.length) {
    throw new HoldfastError(
      'STORE_INVALID',
      `The store has version ${found} of the ${name} tables, and this program knows ${steps.length}. Run a newer release.`,
    );
  }
  if (found === steps.length) return found;
  for (const step of steps.slice(found)) await apply(step);
  await db
    .insertInto('holdfast_schemas')
    .values({ name, version: steps.length })
    .onConflict((conflict) => conflict.column('name').doUpdateSet({ version: steps.length }))
    .execute();
  return found;
}

/** For readers that may not migrate the store, because its owner may be running. */
export async function assertCurrentFormat(db: Db): Promise<void> {
  const found = await versionOf(db, OWN_SCHEMA).catch((error: unknown) => {
    throw hasCode(error, 'STORE_REJECTED')
      ? new HoldfastError('STORE_INVALID', `That is no Holdfast store. ${error.message}`)
      : error;
  });
  if (found === FORMAT_VERSIONS.length) return;
  const message = `The store has format version ${found}, and this release reads ${FORMAT_VERSIONS.length}. Use the release that runs it.`;
  throw new HoldfastError('STORE_INVALID', message);
}

async function versionOf(db: Db, name: string): Promise<number> {
  const row = await db.selectFrom('holdfast_schemas').select('version').where('name', '=', name).executeTakeFirst();
  return row?.version ?? 0;
}

export async function readIdentity(db: Db): Promise<IdentityRow> {
  const identity = await db.selectFrom('holdfast_identity').selectAll().executeTakeFirst();
  if (identity) return identity;
  throw new HoldfastError(
    'STORE_IS_BACKUP',
    'This store is a backup: it has forgotten the writes that went out after it was taken. ' +
      'Open it through `restore` or `holdfast restore`.',
  );
}
