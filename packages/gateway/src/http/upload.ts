import type { IncomingMessage } from "node:http";
import { addAbortSignal, PassThrough } from "node:stream";
import type { BusboyHeaders, BusboyInstance } from "@fastify/busboy";
import { invalidField, SlipstreamError } from "@slipstream/protocol";
import type { Upload } from "../batch/batches.ts";
import { checkInputSize } from "../batch/input.ts";
import { shownName } from "../field-names.ts";

/** Room for the boundaries and fields around a file. */
const FORM_BYTES = 64 * 1024;

/** Reads a multipart form with a `file` and a `purpose`, in either order, and hands the file on as it comes. */
export async function receiveUpload<Result>(
  request: IncomingMessage,
  signal: AbortSignal,
  store: (upload: Upload) => Promise<Result>,
): Promise<Result> {
  checkInputSize(Number(request.headers["content-length"] ?? 0) - FORM_BYTES);
  const form = await openForm(request);
  // Its reader gets the error, but may not have begun to read.
  const bytes = addAbortSignal(signal, new PassThrough()).on("error", () => {});
  const broken = () =>
    bytes.destroy(new SlipstreamError("invalid_argument", "the multipart form is cut short or broken"));
  let filename: string | undefined;
  let purpose: string | undefined;

  form.on("file", (field, file, name) => {
    file.on("error", broken);
    if (field !== "file" || filename !== undefined)
      return void bytes.destroy(invalidField("file", "must be the only file"));
    filename = name ?? "";
    file.pipe(bytes, { end: false });
  });
  form.on("field", (field, value) => {
    if (field === "purpose") purpose = value;
    else if (field === "file") bytes.destroy(invalidField("file", "must be sent as a file, with a name"));
    else bytes.destroy(invalidField(shownName(field), "is not supported"));
    if (purpose !== undefined && purpose !== "batch") bytes.destroy(wrongPurpose());
  });
  request.pipe(form.on("finish", () => bytes.end()).on("error", broken));

  const name = () => {
    if (filename === undefined) throw invalidField("file", "is needed");
    if (purpose === undefined) throw wrongPurpose();
    return filename;
  };
  try {
    return await store({ bytes, name });
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    // Many clients read no answer before they have sent everything.
    request.unpipe(form).resume();
  }
}

async function openForm({ headers }: IncomingMessage): Promise<BusboyInstance> {
  const {
    default: { Busboy },
  } = await import("@fastify/busboy");
  const notAForm = new SlipstreamError("invalid_argument", "an upload must be sent as multipart/form-data");
  if (!/^multipart\//i.test(headers["content-type"] ?? "")) throw notAForm;
  try {
    return new Busboy({ headers: headers as BusboyHeaders, limits: { fieldSize: FORM_BYTES } });
  } catch {
    throw notAForm;
  }
}

function wrongPurpose(): SlipstreamError {
  return invalidField("purpose", 'must be "batch"');
}
