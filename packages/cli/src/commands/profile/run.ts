import { profileModel } from "@slipstream/engine";
import { type Report, renderHtmlReport, renderTextTable } from "@slipstream/loadtest";
import type { ModelFlags } from "../../flags/engine.ts";
import { resolveModelOptions } from "../../model-options.ts";
import { checkResultFiles, deliverResult, type ResultFlags } from "../../result-files.ts";
import { profileReport } from "./report.ts";

export interface ProfileFlags extends ModelFlags, ResultFlags {
  readonly batchSizes?: readonly number[];
  readonly contextTokens?: number;
  readonly prefillTokens?: number;
}

export async function runProfile(model: string, flags: ProfileFlags): Promise<void> {
  await checkResultFiles(flags);
  const { options, deviceReason } = await resolveModelOptions(model, flags);
  const onStage = (stage: string): void => void process.stderr.write(`${stage}\n`);
  onStage(`using ${options.device}: ${deviceReason}`);
  const { batchSizes, contextTokens, prefillTokens } = flags;
  const profile = await profileModel({ ...options, batchSizes, contextTokens, prefillTokens, onStage });
  const report = profileReport(model, profile, flags.weightMemory);
  await deliverResult(flags, {
    text: asText(report),
    data: { model, weightMemoryBytes: flags.weightMemory, ...profile },
    html: () => renderHtmlReport(report),
  });
}

function asText({ title, notes = [], sections }: Report): string {
  const parts = sections.map((section) =>
    [section.title, ...(section.notes ?? []), ...(section.tables ?? []).map(renderTextTable)].join("\n"),
  );
  return [[title, ...notes].join("\n"), ...parts].join("\n\n");
}
