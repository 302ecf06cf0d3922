import { existsSync } from "node:fs";
import { SlipstreamError } from "@slipstream/protocol";
import { loadAddon } from "./addon.ts";
import type { Device } from "./runner.ts";

export interface DeviceChoice {
  readonly device: Device;
  /** For people, such as "no NVIDIA driver is installed". */
  readonly reason: string;
}

/** The driver's control device on Linux, and under WSL. Without one, the CUDA addon is never loaded. */
const DRIVER_DEVICES = ["/dev/nvidiactl", "/dev/dxg"];

function findGpus(): { targets: string[]; reason: string } {
  if (!DRIVER_DEVICES.some(existsSync)) return { targets: [], reason: "no NVIDIA driver is installed" };
  try {
    const targets = loadAddon("cuda").availableTargets();
    return { targets, reason: targets.length > 0 ? `found a GPU (${targets[0]})` : "the driver shows no usable GPU" };
  } catch (error) {
    return { targets: [], reason: error instanceof Error ? error.message : String(error) };
  }
}

/** This processor's instruction sets, or this machine's GPU architecture, best first. Empty without such a device. */
export function availableTargets(device: Device): string[] {
  return device === "cpu" ? loadAddon("cpu").availableTargets() : findGpus().targets;
}

/** Throws if CUDA is asked for by name and cannot be used. */
export function chooseDevice(requested: Device | "auto"): DeviceChoice {
  if (requested === "cpu") return { device: "cpu", reason: "it was asked for" };
  const { targets, reason } = findGpus();
  if (targets.length > 0) return { device: "cuda", reason };
  if (requested === "auto") return { device: "cpu", reason };
  throw new SlipstreamError("unavailable", `cannot use CUDA: ${reason}`);
}
