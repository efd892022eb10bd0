// Each system's binary is in a package of its own, and npm installs only the one that fits.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

/** Node's name for each system that has a package, by Rust's name for it. */
export const SYSTEMS = new Map([
  ["x86_64-unknown-linux-gnu", "linux-x64"],
  ["aarch64-unknown-linux-gnu", "linux-arm64"],
  ["aarch64-apple-darwin", "darwin-arm64"],
  ["x86_64-pc-windows-msvc", "win32-x64"],
]);

const OTHER_WAY = "You can also build Context Code from its source, with Cargo.";

/**
 * @param {string} system
 * @returns {string}
 */
export function packageName(system) {
  return `context-code-${system}`;
}

/**
 * @param {string} system
 * @returns {string}
 */
export function binaryName(system) {
  return system.startsWith("win32") ? "context.exe" : "context";
}

/**
 * @param {string} folder
 * @returns {{ name: string, version: string, description: string, license: string }}
 */
export function readManifest(folder) {
  return JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
}

/**
 * Gives the path of this system's binary, or throws an error that says what to do.
 * @returns {string}
 */
export function findBinary() {
  const system = `${process.platform}-${process.arch}`;
  const supported = [...SYSTEMS.values()];
  if (!supported.includes(system)) {
    throw new Error(`There is no binary for ${system}, only for ${supported.join(", ")}. ${OTHER_WAY}`);
  }
  const name = packageName(system);
  const { version } = readManifest(import.meta.dirname);
  let folder;
  try {
    folder = dirname(createRequire(import.meta.url).resolve(`${name}/package.json`));
  } catch (cause) {
    const advice = lacksGlibc()
      ? `The binary for Linux needs glibc, which this system does not use. ${OTHER_WAY}`
      : `The package ${name} is missing. Install context-code again, without omitting optional dependencies.`;
    throw new Error(advice, { cause });
  }
  // Packages that were installed from files can be upgraded one at a time.
  const found = readManifest(folder).version;
  if (found !== version) {
    throw new Error(`context-code is at ${version}, but ${name} is at ${found}. Install the same version of both.`);
  }
  return join(folder, binaryName(system));
}

/** @returns {boolean} */
function lacksGlibc() {
  if (process.platform !== "linux") {
    return false;
  }
  const report = /** @type {{ header: { glibcVersionRuntime?: string } }} */ (process.report.getReport());
  return report.header.glibcVersionRuntime === undefined;
}
