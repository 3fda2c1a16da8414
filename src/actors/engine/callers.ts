import { decode, type ReviveRef } from '../../base/decode.js';
import { deleteReplies, findReplies } from '../../stores/due-work.js';
import type { Db } from '../../stores/tables.js';
import type { Answer } from '../commands.js';
import type { NewPoller, Poller } from './poller.js';

type Listener = (answer: Answer) => void;

/** Those in this process who wait for an answer, by address. Other workers answer through the replies table. */
export class Callers {
  readonly poller: Poller;
  readonly #waiting = new Map<string, Listener[]>();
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
  listen(address: string, listener: Listener): () => void {
    this.#waiting.set(address, [...(this.#waiting.get(address) ?? []), listener]);
    return () => {
      const others = this.#waiting.get(address)?.filter((other) => other !== listener);
      if (others?.length) this.#waiting.set(address, others);
      else this.#waiting.delete(address);
    };
  }

  answer(address: string, answer: Answer): void {
    const listeners = this.#waiting.get(address);
    this.#waiting.delete(address);
    for (const listener of listeners ?? []) listener(answer);
  }

  failAll(error: unknown): void {
    for (const address of this.#waiting.keys()) this.answer(address, { error });
  }

  async #fetch(): Promise<void> {
    const addresses = [...this.#waiting.keys()];
    const bodies = new Map((await findReplies(this.db, addresses)).map(({ id, body }) => [id, body]));
    const answered = addresses.filter((address) => bodies.has(address));
    for (const address of answered) this.answer(address, decode(bodies.get(address)!, this.reviveRef) as Answer);
    await deleteReplies(
      this.db,
      answered.filter((address) => this.isPrivate(address)),
    );
  }
}
