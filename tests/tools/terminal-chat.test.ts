import { spawn } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { CHAT_MODEL, COMMAND, FREE_PORTS, start } from "../support/slipstream-process.ts";

const CTRL_C = "\x03";
const CTRL_D = "\x04";
const ANSWERED = /tokens in [\s\S]*> /;

test("a conversation remembers, forgets at /clear, stops at Ctrl-C, and ends at Ctrl-D in mid-answer", async () => {
  const { grpcAddress } = await start(["serve", CHAT_MODEL, ...FREE_PORTS]);
  // util-linux's script gives the command a terminal.
  const terminal = spawn("script", ["-qec", '"$NODE" "$COMMAND" chat --temperature 0', "/dev/null"], {
    env: { ...process.env, NODE: process.execPath, COMMAND, SLIPSTREAM_URL: grpcAddress },
  });
  onTestFinished(() => void terminal.kill("SIGKILL"));
  let screen = "";
  terminal.stdout.on("data", (text) => {
    screen += text;
  });
  async function type(keys: string, awaited: RegExp): Promise<string> {
    screen = "";
    terminal.stdin.write(keys);
    await expect.poll(() => screen).toMatch(awaited);
    return screen;
  }

  await type("", /> /);
  await type("What is the capital of France?\r", ANSWERED);
  expect(await type("Which city did you just name?\r", ANSWERED)).toContain("Paris");
  await type("/clear\r", /> /);
  expect(await type("Which city did you just name?\r", ANSWERED)).not.toContain("Paris");

  await type("Write a very long story.\r", /\n.{30}/);
  await type(CTRL_C, ANSWERED);
  await type("Write another very long story.\r", /\n.{30}/);
  terminal.stdin.write(CTRL_D);
  await expect.poll(() => terminal.exitCode).toBe(0);
});
