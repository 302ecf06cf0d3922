/**
 * Gathers what one turn of the event loop makes for a peer into one message. An engine hands out a whole step's
 * tokens in one turn, so this is one message a step, and it adds no wait.
 */
export class Outbox<T> {
  readonly #send: (items: T[]) => void;
  #items: T[] = [];

  constructor(send: (items: T[]) => void) {
    this.#send = send;
  }

  push(item: T): void {
    if (this.#items.push(item) === 1) setImmediate(this.flush);
  }

  readonly flush = (): void => {
    const items = this.#items;
    this.#items = [];
    if (items.length > 0) this.#send(items);
  };
}
