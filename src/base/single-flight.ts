/** Runs a task one at a time. Any number of requests during a run cause exactly one more run. */
export class SingleFlight {
  #running: Promise<void> | undefined;
  #again = false;

  /** `task` must not reject. */
  constructor(private readonly task: () => Promise<void>) {}

  /** Resolves when a run that began after this call has ended, and no other is asked for. */
  request(): Promise<void> {
    this.#again = true;
    return (this.#running ??= this.#drain());
  }

  /** The run in progress, if there is one. */
  get running(): Promise<void> | undefined {
    return this.#running;
  }

  async #drain(): Promise<void> {
    await undefined; // The task may ask for another run at once, so `#running` has to be set before it starts.
    while (this.#again) {
      this.#again = false;
      await this.task();
    }
    this.#running = undefined;
  }
}
