// Builds a platform VSIX around a dbt-fanout binary.

import { chmodSync, cpSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { createVSIX } from "@vscode/vsce";

const { values } = parseArgs({
  options: {
    binary: { type: "string" },
    target: { type: "string", default: `${process.platform}-${process.arch}` },
    out: { type: "string" },
  },
});
if (!values.binary) {
  console.error("usage: node package.mts --binary PATH [--target linux-x64] [--out FILE.vsix]");
  process.exit(2);
}
const binary = resolve(values.binary);
const packagePath = resolve(values.out ?? `dbt-fanout-${values.target}.vsix`);

await import("./build.mts");
const bundled = `dist/bin/dbt-fanout${values.target.startsWith("win32") ? ".exe" : ""}`;
cpSync(binary, bundled, { dereference: true });
chmodSync(bundled, 0o755);
// The server links each finding to the reference beside it.
cpSync("../../docs/diagnostics.md", "dist/bin/diagnostics.md");
await createVSIX({
  packagePath,
  target: values.target,
  dependencies: false,
  allowMissingRepository: true,
});
