// Bundles the extension and its views into dist/.

import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { type BuildOptions, build } from "esbuild";

process.chdir(import.meta.dirname);
rmSync("dist", { recursive: true, force: true });

const common = {
  absWorkingDir: import.meta.dirname,
  bundle: true,
  minify: true,
  metafile: true,
  target: "es2022",
} as const;
const bundles: BuildOptions[] = [
  {
    entryPoints: ["src/extension.ts"],
    outfile: "dist/extension.cjs",
    platform: "node",
    external: ["vscode"],
  },
  {
    entryPoints: ["runs.ts", "results.ts", "lineage.ts", "views.css"].map((it) => `webview/${it}`),
    outdir: "dist/views",
  },
];
const results = await Promise.all(bundles.map((options) => build({ ...options, ...common })));

cpSync("../../syntaxes", "dist/syntaxes", { recursive: true });
cpSync("../../LICENSE", "LICENSE");

const inputs = results.flatMap((result) => Object.keys(result.metafile.inputs));
const packages = inputs.flatMap(
  (path) => path.match(/.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [],
);
const notices = [...new Set(packages)].sort().flatMap((directory) =>
  readdirSync(directory)
    .filter((name) => /^licen[cs]e/i.test(name))
    .map((name) => `${directory}\n\n${readFileSync(`${directory}/${name}`, "utf8")}`),
);
writeFileSync("dist/third-party-notices.txt", notices.join("\n\n"));
