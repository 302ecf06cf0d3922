export {
  checkInputSize,
  chooseModel,
  InputCheck,
  type InputSummary,
  type Line,
  LineSplitter,
  linesOf,
} from "./input.ts";
export { runLocalBatch } from "./local.ts";
export { type ResultFacts, readResult, resultStart } from "./result.ts";
