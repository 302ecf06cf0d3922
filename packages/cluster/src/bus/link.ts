import { Bus, type BusOptions } from "./bus.ts";

/** What the cluster's end of a worker and that of a draft worker have in common. */
export abstract class Link<Options extends BusOptions> {
  protected readonly options: Options;
  protected readonly bus: Bus;

  constructor(options: Options) {
    this.options = options;
    this.bus = new Bus(options);
  }

  /** New at each start. */
  get id(): string {
    return this.bus.id;
  }

  get connected(): boolean {
    return this.bus.connected;
  }
}
