// Lays out context-code and one system's package as two folders of OUT, ready for `npm pack`.
// Usage: node pack.js VERSION RUST_TARGET BINARY OUT

import { chmodSync, cpSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { binaryName, packageName, readManifest, SYSTEMS } from "./binary.js";

const [version, target, binary, out] = process.argv.slice(2);
const source = import.meta.dirname;
const system = SYSTEMS.get(target);
if (system === undefined) {
  console.error(`There is no npm package for ${target}. Add it to SYSTEMS in npm/binary.js.`);
  process.exit(1);
}

// npm accepts a workflow's proof of origin only from the repository that the package names.
const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: project } = process.env;
const repository = server && project ? { type: "git", url: `git+${server}/${project}.git` } : undefined;

/**
 * @param {{ name: string } & Record<string, unknown>} manifest
 * @returns {string} The package's folder.
 */
function startPackage(manifest) {
  const folder = join(out, manifest.name);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), `${JSON.stringify({ ...manifest, version, repository }, null, 2)}\n`);
  cpSync(join(source, "../LICENSE"), join(folder, "LICENSE"));
  return folder;
}

const manifest = readManifest(source);
const optionalDependencies = Object.fromEntries(SYSTEMS.values().map((each) => [packageName(each), version]));
const main = startPackage({ ...manifest, private: undefined, optionalDependencies });
for (const file of ["bin/context", "binary.js", "install.js", "launch.js"]) {
  cpSync(join(source, file), join(main, file));
}
cpSync(join(source, "../README.md"), join(main, "README.md"));

const [os, cpu] = system.split("-");
const native = startPackage({
  name: packageName(system),
  description: `The binary of context-code for ${system}`,
  license: manifest.license,
  os: [os],
  cpu: [cpu],
  libc: os === "linux" ? ["glibc"] : undefined,
  // Yarn would otherwise keep the binary in a zip file, where it cannot run.
  preferUnplugged: true,
});
cpSync(binary, join(native, binaryName(system)));
chmodSync(join(native, binaryName(system)), 0o755);
