/** Lets the writes that come during one wait for the disk share the next, so that none waits more than twice. */
export class GroupCommit {
  readonly #sync: () => Promise<void>;
  #gathering: { readonly writes: (() => void)[]; readonly synced: Promise<void> } | undefined;
  #lastSync: Promise<void> = Promise.resolve();

  /** `sync` is called in the same turn as its writes, so that no reconnection comes between them. */
  constructor(sync: () => Promise<void>) {
    this.#sync = sync;
  }

  /** Resolves to the write's reply, once a sync that began after it has succeeded. */
  async add<Reply>(write: () => Promise<Reply>): Promise<Reply> {
    if (this.#gathering === undefined) {
      const writes: (() => void)[] = [];
      const commit = () => {
        this.#gathering = undefined;
        for (const send of writes) send();
        return this.#sync();
      };
      this.#lastSync = this.#lastSync.then(commit, commit);
      this.#gathering = { writes, synced: this.#lastSync };
    }
    const { writes, synced } = this.#gathering;
    const [reply] = await Promise.all([new Promise<Reply>((resolve) => writes.push(() => resolve(write()))), synced]);
    return reply;
  }
}
