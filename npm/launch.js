// Starts the binary wherever install.js has not put it in the launcher's place.

import { spawn } from "node:child_process";
import { accessSync, constants } from "node:fs";

import { findBinary } from "./binary.js";

/**
 * @param {unknown} error
 * @returns {void}
 */
function fail(error) {
  console.error(`context: cannot start. ${error instanceof Error ? error.message : String(error)}`);
  process.exitCode = 1;
}

/**
 * Windows cannot replace a process, so there Node stays until the binary ends.
 * @param {string} binary
 * @param {string[]} args
 * @returns {void}
 */
function runAsChild(binary, args) {
  // The console sends these to the binary too. Sending them again would end it at once, with no time to clean up.
  for (const signal of ["SIGINT", "SIGBREAK", "SIGHUP"]) {
    process.on(signal, () => {});
  }
  const child = spawn(binary, args, { stdio: "inherit" });
  child.on("error", fail);
  child.on("exit", (status) => {
    process.exitCode = status ?? 1;
  });
}

try {
  const binary = findBinary();
  const args = process.argv.slice(2);
  accessSync(binary, constants.X_OK);
  if (process.platform !== "win32" && process.execve) {
    // The binary takes over this process, so signals and the exit status need no passing on.
    process.execve(binary, [binary, ...args], process.env);
  } else {
    runAsChild(binary, args);
  }
} catch (error) {
  fail(error);
}
