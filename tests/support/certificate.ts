import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { scratchFolder } from "./folders.ts";

/** The files of a self-signed certificate for one address. They go when the test ends. */
export function makeCertificate(address = "127.0.0.1"): { cert: string; key: string } {
  const folder = scratchFolder();
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const request = `req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:${address}`;
  execFileSync("openssl", [...request.split(" "), "-out", cert, "-keyout", key], { stdio: "pipe" });
  return { cert, key };
}
