// Installs the packages with real package managers, from a registry on loopback. A shell script plays the binary.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";

import { packageName, readManifest, SYSTEMS } from "./binary.js";

const run = promisify(execFile);
const VERSION = "1.2.3";
const HERE = `${process.platform}-${process.arch}`;
const scratch = mkdtempSync(join(tmpdir(), "context npm "));
const packages = join(scratch, "packages");

/**
 * @param {string} system
 * @returns {string}
 */
function standIn(system) {
  return `#!/bin/sh
case $1 in
  wait) echo $$; exec sleep 30 ;;
  read) exec cat ;;
  fail) exit 7 ;;
esac
printf '%s|' ${system} "$@"
`;
}

for (const [target, system] of SYSTEMS) {
  const binary = join(scratch, system);
  writeFileSync(binary, standIn(system));
  await run("node", [join(import.meta.dirname, "pack.js"), VERSION, target, binary, packages]);
}
const names = readdirSync(packages);
await run("npm", ["pack", ...names.map((name) => `./${name}`)], { cwd: packages });

const registry = createServer((request, response) => {
  const [, name, file] = (request.url ?? "").split("/");
  if (!names.includes(name)) {
    response.writeHead(404).end();
  } else if (file) {
    response.end(readFileSync(join(packages, `${name}-${VERSION}.tgz`)));
  } else {
    const dist = { tarball: `http://${request.headers.host}/${name}/${name}-${VERSION}.tgz` };
    const versions = { [VERSION]: { ...readManifest(join(packages, name)), dist } };
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ name, "dist-tags": { latest: VERSION }, versions }));
  }
});
await once(registry.listen(0, "127.0.0.1"), "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (registry.address());
const LOCAL = `--registry=http://127.0.0.1:${port}`;
// The user's own settings and cache must play no part.
const env = { PATH: process.env.PATH, HOME: scratch, npm_config_update_notifier: "false" };

after(() => {
  registry.close();
  rmSync(scratch, { recursive: true });
});

/**
 * @param {...string} flags
 * @returns {Promise<{ prefix: string, command: string, main: string }>}
 */
async function installGlobally(...flags) {
  const prefix = mkdtempSync(join(scratch, "global"));
  await run("npm", ["install", "--global", "--prefix", prefix, LOCAL, ...flags, "context-code"], { env, cwd: prefix });
  return { prefix, command: join(prefix, "bin/context"), main: join(prefix, "lib/node_modules/context-code") };
}

/**
 * @param {string} manager
 * @param {...string} flags
 * @returns {Promise<string>} The command.
 */
async function installInProject(manager, ...flags) {
  const project = mkdtempSync(join(scratch, "project"));
  writeFileSync(join(project, "package.json"), JSON.stringify({ dependencies: { "context-code": VERSION } }));
  writeFileSync(join(project, "pnpm-workspace.yaml"), "allowBuilds:\n  context-code: true\n");
  await run(manager, ["install", LOCAL, ...flags], { env, cwd: project });
  return join(project, "node_modules/.bin/context");
}

/**
 * Gives an environment in which Node claims to run on another system.
 * @param {string} platform
 * @param {string} arch
 * @returns {NodeJS.ProcessEnv}
 */
function pretending(platform, arch) {
  const code = `Object.defineProperties(process, { platform: { value: "${platform}" }, arch: { value: "${arch}" } })`;
  return { ...env, NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(code)}` };
}

/**
 * @param {string} command
 * @param {string} system
 * @param {NodeJS.ProcessEnv} environment
 * @returns {Promise<void>}
 */
async function assertWorks(command, system = HERE, environment = env) {
  const { stdout, stderr } = await run(command, ["--help", "two words", "", '"$é*'], { env: environment });
  assert.deepEqual([stdout, stderr], [`${system}|--help|two words||"$é*|`, ""]);
  await assert.rejects(run(command, ["fail"], { env: environment }), { code: 7 });
  const reading = run(command, ["read"], { env: environment });
  reading.child.stdin?.end("piped");
  assert.equal((await reading).stdout, "piped");
}

test("npm fetches only this system's binary, and makes it the command", async () => {
  const { prefix, command, main } = await installGlobally("--allow-scripts=context-code");
  assert.deepEqual(readdirSync(join(main, "node_modules")), [packageName(HERE)]);
  assert.equal(readFileSync(command, "utf8"), standIn(HERE));
  await run("npm", ["rebuild", "--global", "--prefix", prefix, "--allow-scripts=context-code"], { env });
  assert.deepEqual(readdirSync(join(main, "bin")), ["context"]);
  await assertWorks(command);
});

test("without scripts, the launcher becomes the binary, which gets its signals", async () => {
  const { command } = await installGlobally("--ignore-scripts");
  assert.match(readFileSync(command, "utf8"), /^#!.*node/);
  await assertWorks(command);
  for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
    const child = spawn(command, ["wait"], { env });
    const [id] = await once(child.stdout, "data");
    assert.equal(Number(String(id)), child.pid);
    child.kill(signal);
    assert.deepEqual(await once(child, "exit"), [null, signal]);
  }
});

test("pnpm's wrapper works, whether or not scripts run", async () => {
  await assertWorks(await installInProject("pnpm", "--ignore-scripts"));
  await assertWorks(await installInProject("pnpm"));
});

test("each other system gets its own binary", async () => {
  for (const system of SYSTEMS.values().filter((each) => each !== HERE)) {
    const [os, cpu] = system.split("-");
    const { command } = await installGlobally("--ignore-scripts", `--os=${os}`, `--cpu=${cpu}`, "--libc=glibc");
    await assertWorks(command, system, pretending(os, cpu));
  }
});

test("an unsupported system is named", async () => {
  const { command } = await installGlobally("--allow-scripts=context-code", "--os=freebsd");
  const stderr = /^context: cannot start\. There is no binary for freebsd-x64, only for linux-x64, .*\n$/;
  await assert.rejects(run(command, { env: pretending("freebsd", "x64") }), { code: 1, stderr });
});

test("a binary that is missing, cannot run or is of another version is reported", async () => {
  const omitted = await installInProject("npm", "--omit=optional");
  await assert.rejects(run(omitted, { env }), { code: 1, stderr: /is missing\. Install context-code again/ });

  const { command, main } = await installGlobally("--ignore-scripts");
  const native = join(main, "node_modules", packageName(HERE));
  chmodSync(join(native, "context"), 0o644);
  await assert.rejects(run(command, { env }), { code: 1, stderr: /cannot start\. EACCES/ });
  writeFileSync(join(native, "package.json"), JSON.stringify({ version: "1.0.0" }));
  await assert.rejects(run(command, { env }), { code: 1, stderr: /is at 1\.0\.0\. Install the same version/ });
});
