import { type Db, type SlotRow, UNTIL_RELEASED } from './tables.js';

/** A bound that all effects naming the same key share, across restarts and workers. */
export interface Limit {
  key: string;
  /** At most this many at once. An unknown write keeps its place. */
  concurrency?: number;
  /** At most `count` starts in any window of `perMs`. */
  rate?: { count: number; perMs: number };
}

/** The limit that has no room, and when a rate will have some. */
export interface Blocked {
  key: string;
  untilMs?: number;
}

export interface Usage {
  held: number;
  /** When each start in the rate's window leaves it, earliest first. */
  expiries: number[];
}

/** The first of the limits that has no room. */
export function blockedBy(limits: Limit[], usageOf: (key: string) => Usage): Blocked | undefined {
  for (const { key, concurrency, rate } of limits) {
    const { held, expiries } = usageOf(key);
    if (concurrency !== undefined && held >= concurrency) return { key };
    if (rate && expiries.length >= rate.count) return { key, untilMs: expiries[expiries.length - rate.count] };
  }
  return undefined;
}

/** Hands out slots inside one transaction, which must be the only one doing so. */
export class Slots {
  readonly #usage = new Map<string, Usage>();
  readonly #taken: SlotRow[] = [];

  constructor(
    private readonly db: Db,
    private readonly now: number,
  ) {}

  /** Takes a slot of every limit, or of none. */
  async take(effectId: string, limits: Limit[]): Promise<Blocked | undefined> {
    for (const { key } of limits) if (!this.#usage.has(key)) await this.#load(key);
    const blocked = blockedBy(limits, (key) => this.#usage.get(key)!);
    if (blocked) return blocked;
    for (const { key, concurrency, rate } of limits) {
      const usage = this.#usage.get(key)!;
      if (concurrency !== undefined) {
        usage.held++;
        this.#taken.push({ key, effect_id: effectId, expires_at: UNTIL_RELEASED });
      }
      if (rate) {
        const expiresAt = Math.ceil(this.now + rate.perMs);
        usage.expiries.push(expiresAt);
        this.#taken.push({ key, effect_id: effectId, expires_at: expiresAt });
      }
    }
    return undefined;
  }

  async save(): Promise<void> {
    // Both databases bound the parameters of one statement.
    while (this.#taken.length > 0) {
      await this.db.insertInto('holdfast_slots').values(this.#taken.splice(0, 1000)).execute();
    }
  }

  async #load(key: string): Promise<void> {
    await this.db
      .deleteFrom('holdfast_slots')
      .where('key', '=', key)
      .where('expires_at', '<=', Math.floor(this.now))
      .execute();
    const rows = await this.db
      .selectFrom('holdfast_slots')
      .select('expires_at')
      .where('key', '=', key)
      .orderBy('expires_at')
      .execute();
    const expiries = rows.map((row) => row.expires_at).filter((at) => at !== UNTIL_RELEASED);
    this.#usage.set(key, { held: rows.length - expiries.length, expiries });
  }
}
