// `npm start` is `slipstream serve`, and `npm start -- ARGS` is `slipstream ARGS`, run from where the user stands.
if (process.argv.length === 2) process.argv.push("serve");
process.chdir(process.env.INIT_CWD ?? ".");
await import("../../dist/slipstream.js");
