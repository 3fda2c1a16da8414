import { CompiledQuery } from 'kysely';
import { Catalog } from '../../actors/catalog.js';
import { type Clock, sleep } from '../../base/clock.js';
import { HoldfastError } from '../../base/errors.js';
import type { VirtualClock } from '../../base/virtual-clock.js';
import { runOn } from '../../runtime/open-runtime.js';
import { settingsOf } from '../../runtime/options.js';
import type { Runtime } from '../../runtime/runtime.js';
import type { Batch } from '../../stores/batch.js';
import { queryBuilder } from '../../stores/session.js';
import { soleOwnership } from '../../stores/sqlite/sqlite-store.js';
import type { Store } from '../../stores/store.js';
import type { Network, ProcessArgs } from '../scenario.js';
import { CALL_FAULTS, COMMIT_FAULTS, type Fault } from './faults.js';
import { describeCommit } from './points.js';

/** What a life needs of the run that it is part of. */
export interface Stage {
  clock: VirtualClock;
  newId(): string;
  latencyMs(): number;
  /** Counts an operation, and says what goes wrong at it. */
  operation(point: string, faults: readonly Fault[]): { fault: Fault; delayMs: number } | undefined;
  /** Something has reached the world. */
  arrived(): void;
  /** Does something after a while. The run is not healed until then. */
  later(delayMs: number, work: () => void): void;
  note(line: string): void;
  violated(property: string): void;
  /** The life is over or frozen, and the process is to be started again after the delay. */
  restart(delayMs: number): void;
}

/** How long a thawed owner lives on, so that it tries all that it would. */
const LAST_GASP_MS = 200;

const lost = (inDoubt: boolean): HoldfastError =>
  new HoldfastError('STORE_UNAVAILABLE', 'Simulated: the connection was lost.', { inDoubt });

/** One life of a simulated process. Its clock, store and network all stop with it, so nothing of it outlasts a crash. */
export class Life {
  readonly #ending = new AbortController();
  readonly #runtimes: Promise<Runtime | undefined>[] = [];
  /** What waits for the thaw, while it is frozen. */
  #frozen: (() => void)[] | undefined;
  /** Whether another life has taken its store. */
  replaced = false;

  constructor(
    private readonly name: string,
    private readonly store: Store,
    private readonly stage: Stage,
    private readonly joined: () => void,
  ) {}

  get dead(): boolean {
    return this.#ending.signal.aborted;
  }

  /** Whether it is the life whose return or failure counts. */
  current = true;

  args<World>(world: World): ProcessArgs<World> {
    return {
      world,
      network: this.#network,
      clock: this.#clock,
      newId: this.stage.newId,
      open: this.#open,
      signal: this.#ending.signal,
    };
  }

  /** Ends it as SIGKILL would. Closing its runtimes frees their memory, and can reach nothing. */
  async kill(): Promise<void> {
    this.current = false;
    this.#ending.abort();
    this.#thaw();
    await Promise.all(this.#runtimes.map(async (runtime) => (await runtime)?.close({ timeoutMs: 0 })));
  }

  #crash(delayMs: number): void {
    if (this.current) this.stage.restart(delayMs);
    void this.kill();
  }

  #freeze(delayMs: number): void {
    this.stage.restart(delayMs / 2);
    this.current = false;
    this.#frozen = [];
    this.stage.later(delayMs + 1, () => {
      this.stage.note(`${this.name}: the frozen owner goes on`);
      this.#thaw();
      this.stage.later(LAST_GASP_MS, () => void this.kill());
    });
  }

  #thaw(): void {
    const waiting = this.#frozen ?? [];
    this.#frozen = undefined;
    for (const resume of waiting) resume();
  }

  #whenAwake(work: () => void): void {
    if (this.#frozen) this.#frozen.push(() => this.#whenAwake(work));
    else if (!this.dead) work();
  }

  /** Never resolves in a dead process. */
  #awake(): Promise<void> {
    return new Promise((resolve) => this.#whenAwake(resolve));
  }

  readonly #clock: Clock = {
    now: () => this.stage.clock.now(),
    after: (delayMs, callback) => {
      let wanted = true;
      const cancel = this.stage.clock.after(delayMs, () => this.#whenAwake(() => wanted && callback()));
      return () => ((wanted = false), cancel());
    },
    follow: (idle) => {
      // A process may freeze in the middle of a commit, and time must not wait for that.
      const stopped = new Promise<void>((resolve) => (this.#stopFollowing = resolve));
      return this.stage.clock.follow(async () =>
        this.#frozen || this.dead ? undefined : this.current ? Promise.race([idle(), stopped]) : idle(),
      );
    },
  };

  #stopFollowing: (() => void) | undefined;

  #operation(point: string, faults: readonly Fault[]): { fault?: Fault; delayMs: number } {
    const injection = this.current ? this.stage.operation(`${this.name}: ${point}`, faults) : undefined;
    if (injection?.fault === 'crash before') this.#crash(injection.delayMs);
    if (injection?.fault === 'takeover') this.#freeze(injection.delayMs);
    if (!this.current) this.#stopFollowing?.();
    return injection ?? { delayMs: 0 };
  }

  readonly #network: Network = {
    listener:
      (listen) =>
      (...args) =>
        this.#whenAwake(() => listen(...args)),
    call: async (name, arrive, options) => {
      await this.#awake();
      const { stage } = this;
      const { fault, delayMs } = this.#operation(
        name,
        options?.repeatable ? [...CALL_FAULTS, 'duplicate'] : CALL_FAULTS,
      );
      await this.#awake();
      const deliver = (): ReturnType<typeof arrive> => {
        try {
          return arrive();
        } finally {
          stage.arrived();
        }
      };
      const isLate = fault === 'late delivery' || fault === 'crash, late delivery';
      if (isLate || fault === 'duplicate') {
        stage.later(
          delayMs,
          () => (stage.note(`${name} arrives late`), void (async () => deliver())().catch(() => {})),
        );
      }
      if (fault === 'crash, late delivery') this.#crash(delayMs / 2);
      await sleep(stage.clock, stage.latencyMs());
      const [reply] = isLate || fault === 'lost request' ? [] : await Promise.allSettled([(async () => deliver())()]);
      if (fault === 'crash after') this.#crash(delayMs);
      if (fault === 'slow reply') await new Promise<void>((resolve) => stage.later(delayMs, resolve));
      await sleep(stage.clock, stage.latencyMs());
      await this.#awake();
      if (!reply || fault === 'lost reply') throw new Error(`Simulated: no reply to ${name}.`);
      if (reply.status === 'rejected') throw reply.reason;
      return reply.value;
    },
  };

  readonly #open: ProcessArgs<unknown>['open'] = async (options) => {
    const report = options.report ?? (({ kind, message }) => kind.startsWith('actor.') && this.stage.note(message));
    const settings = settingsOf({ ...options, report, store: ':memory:', clock: this.#clock, newId: this.stage.newId });
    await this.#awake();
    if (!this.current) throw new HoldfastError('STORE_LOCKED', 'Simulated: another process has the store.');
    const opening = runOn(
      this.#facade(),
      settings,
      new Catalog(settings.machines, settings.migrations),
      this.#ending.signal,
    );
    this.#runtimes.push(opening.catch(() => undefined));
    return opening;
  };

  /** The real store, as this life sees it. */
  #facade(): Store {
    const { store } = this;
    const reach = async <T>(work: () => Promise<T>): Promise<T> => {
      while (this.#frozen) await new Promise<void>((resolve) => this.#frozen!.push(resolve));
      if (this.dead) throw lost(false);
      return work();
    };
    const transaction: Store['transaction'] = (work) => reach(() => store.transaction(work));
    const ownership = soleOwnership(
      { transaction: (work) => transaction(work).finally(this.joined) },
      this.stage.newId(),
    );
    const query = (text: string, parameters: readonly unknown[] = []): ReturnType<Store['db']['executeQuery']> =>
      reach(() => store.db.executeQuery(CompiledQuery.raw(text, [...parameters])));
    return {
      ...{ dialect: 'sqlite', shared: false, lanes: 1, ownership, transaction },
      db: queryBuilder({ dialect: 'sqlite', query: query as never }),
      loadFamilies: (rootIds) => reach(() => store.loadFamilies(rootIds)),
      commit: (ticket, batch, prepare) =>
        reach(() =>
          this.#commit(batch, prepare !== undefined, () => reach(() => store.commit(ticket, batch, prepare))),
        ),
      announce: () => {},
      sever: () => {},
      backup: (file) => store.backup(file),
      close: async () => {},
    };
  }

  async #commit(batch: Batch, prepares: boolean, commit: () => Promise<void>): Promise<void> {
    const { fault, delayMs } = this.#operation(describeCommit(batch, prepares), COMMIT_FAULTS);
    if (fault === 'lost request') throw lost(true);
    if (fault === 'disk full') throw new HoldfastError('STORE_FULL', 'Simulated: the disk is full.');
    await commit();
    if (this.replaced) this.stage.violated('a replaced owner commits nothing');
    if (fault === 'crash after') this.#crash(delayMs);
    if (fault === 'crash after' || fault === 'lost reply') throw lost(!this.dead);
  }
}
