import { randomInt } from "node:crypto";
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describeImage } from "./image.ts";
import { Daemon, exec, newFolder } from "./programs.ts";

const SYSTEM = [
  ...["/usr", "/bin", "/lib", "/lib64", "/sys", "/etc/ld.so.cache"].flatMap((path) => ["--ro-bind-try", path, path]),
  ...["--proc", "/proc", "--dev", "/dev"],
];

export interface ContainerSpec {
  readonly hostname: string;
  /** From `newAddress`. It takes the place of 0.0.0.0 in the arguments. */
  readonly address: string;
  readonly image: string;
  readonly command?: string[];
  readonly args?: string[];
  readonly env: Record<string, string>;
  readonly user: [uid: number, gid: number];
  readonly mounts: { source: string; target: string; readOnly?: boolean }[];
  /** The names that it can resolve. */
  readonly hosts: [address: string, name: string][];
}

const network = `127.${randomInt(1, 255)}.${randomInt(255)}`;
let lastHost = 0;

/** A loopback address of a container's own, so that each can take the ports that it was given. */
export function newAddress(): string {
  return `${network}.${++lastHost}`;
}

/** A folder that a container's user may write to, with these files in it. */
export function newVolume(files: Record<string, string | Buffer> = {}): string {
  const folder = newFolder("volume");
  chmodSync(folder, 0o777);
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return folder;
}

/** What a container engine would run, under bubblewrap: as process 1, as its user, and on a read-only root. */
export class Container extends Daemon {
  readonly spec: ContainerSpec;

  constructor(spec: ContainerSpec) {
    const args = (spec.args ?? []).map((arg) => arg.replace("0.0.0.0", spec.address));
    super("bwrap", confined(spec, [...(spec.command ?? describeImage(spec.image).entrypoint), ...args]));
    this.spec = spec;
  }

  exec(command: string[]): Promise<string> {
    return exec("bwrap", confined(this.spec, command));
  }

  /** Signals its process 1, and resolves to how it ended. */
  terminate(): Promise<string> {
    const { pid } = this.child;
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").trim().split(" ");
    // The shell that tethers it was started first.
    process.kill(Number(children.at(-1)), "SIGTERM");
    return this.child.ended;
  }
}

function confined({ hostname, address, image, env, user, mounts, hosts }: ContainerSpec, command: string[]): string[] {
  const lines = [[address, hostname], ...hosts].map((entry) => `${entry.join(" ")}\n`);
  const etc = newVolume({ hosts: lines.join(""), "nsswitch.conf": "hosts: files\n" });
  const variables = Object.entries({ ...describeImage(image).env, HOSTNAME: hostname, ...env });
  return [
    ...[
      "--unshare-pid",
      "--as-pid-1",
      "--unshare-uts",
      "--hostname",
      hostname,
      "--dir",
      "/etc",
      "--dir",
      "/opt",
      ...SYSTEM,
    ],
    ...Object.entries(describeImage(image).folders).flatMap(([target, source]) => ["--ro-bind", source, target]),
    ...["hosts", "nsswitch.conf"].flatMap((name) => ["--ro-bind", join(etc, name), `/etc/${name}`]),
    ...mounts.flatMap(({ source, target, readOnly }) => [
      "--dir",
      target,
      readOnly ? "--ro-bind" : "--bind",
      source,
      target,
    ]),
    ...[
      "--remount-ro",
      "/",
      "--chdir",
      "/",
      "--clearenv",
      ...variables.flatMap((variable) => ["--setenv", ...variable]),
    ],
    ...["setpriv", `--reuid=${user[0]}`, `--regid=${user[1]}`, "--clear-groups", "--no-new-privs", ...command],
  ];
}
