import { homedir } from "node:os";
import { join, resolve } from "node:path";

export interface HubSettings {
  readonly cachePath: string;
  /** For what libraries derive from models. */
  readonly assetsPath: string;
  readonly endpoint: string;
  readonly offline: boolean;
  readonly token: string | undefined;
  /** Where `hf auth login` keeps the token. */
  readonly tokenPath: string;
}

/** The variables of Python's huggingface_hub, with its meanings and its defaults. */
export function readHubSettings(env: NodeJS.ProcessEnv): HubSettings {
  const home = env.HF_HOME || join(env.XDG_CACHE_HOME || "~/.cache", "huggingface");
  return {
    cachePath: expand(env.HF_HUB_CACHE || env.HUGGINGFACE_HUB_CACHE || join(home, "hub")),
    assetsPath: expand(env.HF_ASSETS_CACHE || join(home, "assets")),
    endpoint: (env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, ""),
    offline: /^(1|on|yes|true)$/i.test(env.HF_HUB_OFFLINE ?? ""),
    token: env.HF_TOKEN || env.HUGGING_FACE_HUB_TOKEN || undefined,
    tokenPath: expand(env.HF_TOKEN_PATH || join(home, "token")),
  };
}

function expand(path: string): string {
  return resolve(path.replace(/^~(?=\/|$)/, homedir));
}
