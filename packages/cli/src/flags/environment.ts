import { SlipstreamError } from "@slipstream/protocol";
import { Command, type Option } from "commander";

const ON = ["1", "true", "yes", "on"];
const OFF = ["0", "false", "no", "off"];

export function variableOf(option: Option): string {
  return `SLIPSTREAM_${option.name().toUpperCase().replaceAll("-", "_")}`;
}

/** A command whose every flag also reads its variable. The command line wins, and an empty variable is unset. */
export class Subcommand extends Command {
  override addOption(option: Option): this {
    const variable = variableOf(option);
    const text = process.env[variable];
    const takesValue = option.required || option.optional;
    if (text && (takesValue || isOn(variable, text))) option.env(variable);
    // So that "false" also turns off a switch whose default depends on other flags.
    else if (text && !option.negate) option.default(false);
    return super.addOption(option);
  }

  /** Refuses a flag that would do nothing. A variable is let pass, since it may be set for other commands. */
  refuseIdle(isIdle: (option: Option) => boolean, reason: string): void {
    const isTyped = (option: Option) => this.getOptionValueSource(option.attributeName()) === "cli";
    const idle = this.options.find((option) => isTyped(option) && isIdle(option));
    if (idle) throw new SlipstreamError("invalid_argument", `${idle.long} ${reason}`);
  }
}

/** Commander alone would take any value for "on", and so read SLIPSTREAM_NO_AUTH=false as --no-auth. */
function isOn(variable: string, text: string): boolean {
  const word = text.trim().toLowerCase();
  if (ON.includes(word) || OFF.includes(word)) return ON.includes(word);
  throw new SlipstreamError("invalid_argument", `${variable} must be true or false, not "${text}"`);
}
