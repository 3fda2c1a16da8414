import { decode, type ReviveRef } from '../../base/decode.js';
import { deleteReplies, findReplies } from '../../stores/due-work.js';
import type { Db } from '../../stores/tables.js';
import type { Answer } from '../commands.js';
import type { NewPoller, Poller } from './poller.js';

interface Waiting {
  listeners: ((answer: Answer) => void)[];
  /** The family for which its command went to another worker's inbox. */
  forwardedFor?: string;
}

/** Those in this process who wait for an answer, by address. Other workers answer through the replies table. */
export class Callers {
  readonly poller: Poller;
  readonly #waiting = new Map<string, Waiting>();
  readonly #forwarded = new Map<string, number>();
  #lastNo = 0;

  constructor(
    private readonly db: Db,
    private readonly prefix: string,
    private readonly reviveRef: ReviveRef,
    newPoller: NewPoller,
  ) {
    this.poller = newPoller(() => this.#fetch());
  }

  newAddress(): string {
    return this.prefix + ++this.#lastNo;
  }

  /** Only this process can be waiting there, so an answer from this process needs no row. */
  isPrivate(address: string): boolean {
    return address.startsWith(this.prefix);
  }

  /** Gives the function that stops listening. */
  listen(address: string, listener: (answer: Answer) => void): () => void {
    const waiting = this.#waiting.get(address) ?? { listeners: [] };
    this.#waiting.set(address, waiting);
    waiting.listeners.push(listener);
    return () => {
      waiting.listeners = waiting.listeners.filter((other) => other !== listener);
      if (waiting.listeners.length === 0 && this.#waiting.get(address) === waiting) this.#remove(address, waiting);
    };
  }

  answer(address: string, answer: Answer): void {
    const waiting = this.#waiting.get(address);
    if (!waiting) return;
    this.#remove(address, waiting);
    for (const listener of waiting.listeners) listener(answer);
  }

  failAll(error: unknown): void {
    for (const address of this.#waiting.keys()) this.answer(address, { error });
  }

  markForwarded(address: string, rootId: string): void {
    const waiting = this.#waiting.get(address);
    if (!waiting) return;
    waiting.forwardedFor = rootId;
    this.#forwarded.set(rootId, (this.#forwarded.get(rootId) ?? 0) + 1);
  }

  /** If so, later commands must take the same way, even when the family has come to this worker since. */
  hasForwarded(rootId: string): boolean {
    return this.#forwarded.has(rootId);
  }

  #remove(address: string, { forwardedFor }: Waiting): void {
    this.#waiting.delete(address);
    if (forwardedFor === undefined) return;
    const left = this.#forwarded.get(forwardedFor)! - 1;
    if (left > 0) this.#forwarded.set(forwardedFor, left);
    else this.#forwarded.delete(forwardedFor);
  }

  async #fetch(): Promise<void> {
    const rows = await findReplies(this.db, [...this.#waiting.keys()]);
    const order = new Map([...this.#waiting.keys()].map((address, index) => [address, index]));
    rows.sort((a, b) => (order.get(a.id) ?? 0) - (order.get(b.id) ?? 0));
    for (const { id, body } of rows) this.answer(id, decode(body, this.reviveRef) as Answer);
    await deleteReplies(
      this.db,
      rows.map(({ id }) => id).filter((id) => this.isPrivate(id)),
    );
  }
}
