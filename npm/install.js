// Puts the binary in the launcher's place, because Node takes several times as long to start as the binary does.

import { linkSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";

import { findBinary } from "./binary.js";

// Only npm on Unix is sure to link the command to the file. Others may write a wrapper that hands the file to Node.
const isLinked = process.platform !== "win32" && process.env.npm_config_user_agent?.startsWith("npm/");

if (isLinked) {
  const launcher = join(import.meta.dirname, "bin", "context");
  const staged = `${launcher}.new`;
  try {
    linkSync(findBinary(), staged);
    renameSync(staged, launcher);
  } catch (error) {
    // The launcher is still there, so this is no reason to fail a whole project's install.
    console.warn(`context-code keeps its launcher. ${error instanceof Error ? error.message : String(error)}`);
  } finally {
    // After a rebuild both names are one file, and renaming then leaves both.
    rmSync(staged, { force: true });
  }
}
