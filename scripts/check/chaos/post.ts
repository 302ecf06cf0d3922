import { setTimeout as sleep } from "node:timers/promises";
import type { Child } from "@slipstream/cluster/local";

interface Process {
  readonly child: Child;
  readonly lines?: readonly string[];
}

/** A place in the cluster, and the process that fills it now. Faults on one post take turns; on several they overlap. */
export class Post<P extends Process = Process> {
  readonly name: string;
  /** The processes that were told to end. */
  readonly ended = new Set<P>();
  current: P;
  readonly #start: () => Promise<P>;
  readonly #problems: string[];
  #healed: Promise<void> = Promise.resolve();

  private constructor(name: string, first: P, start: () => Promise<P>, problems: string[]) {
    this.name = name;
    this.current = first;
    this.#start = start;
    this.#problems = problems;
    this.#watch(first);
  }

  /** Anything that the process does wrong is added to `problems`. */
  static async fill<P extends Process>(name: string, start: () => Promise<P>, problems: string[]): Promise<Post<P>> {
    return new Post(name, await start(), start, problems);
  }

  /** Resolves when no fault is under way here. */
  get healed(): Promise<void> {
    return this.#healed;
  }

  /** Begins the fault when the last has healed, and resolves then. */
  async suffer(fault: () => Promise<unknown>): Promise<void> {
    await this.#healed;
    this.#healed = fault().then(
      () => {},
      (error) => void this.#problems.push(`${this.name}: ${error}`),
    );
  }

  kill(downMs: number): Promise<void> {
    return this.suffer(async () => {
      await this.#end("SIGKILL");
      await sleep(downMs);
      await this.#refill();
    });
  }

  replace(): Promise<void> {
    return this.suffer(async () => {
      await this.stop();
      await this.#refill();
    });
  }

  freeze(frozenMs: number): Promise<void> {
    return this.suffer(async () => {
      this.current.child.signal("SIGSTOP");
      await sleep(frozenMs);
      this.current.child.signal("SIGCONT");
    });
  }

  /** A worker checks that every block is accounted for as it ends, so any other status is a problem. */
  async stop(): Promise<void> {
    const how = await this.#end("SIGTERM");
    if (how !== "with status 0") this.#complain(this.current, `ended ${how} after SIGTERM`);
  }

  #end(signal: NodeJS.Signals): Promise<string> {
    this.ended.add(this.current);
    this.current.child.signal(signal);
    return this.current.child.ended;
  }

  async #refill(): Promise<void> {
    this.current = await this.#start();
    this.#watch(this.current);
  }

  #watch(process: P): void {
    void process.child.ended.then((how) => this.ended.has(process) || this.#complain(process, `ended ${how} unasked`));
  }

  #complain({ lines = [] }: P, problem: string): void {
    this.#problems.push([`${this.name} ${problem}`, ...lines].join("\n"));
  }
}
