// Real VS Code (code-server in Chromium) with the packaged extension, on a copy of the example.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

const repository = join(import.meta.dirname, "../../..");
const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 180_000);
const run = promisify(execFile);

const SETTINGS = {
  "workbench.startupEditor": "none",
  "workbench.tips.enabled": false,
  "workbench.editor.enablePreview": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.welcomePage.walkthroughs.openOnInstall": false,
  "workbench.reduceMotion": "on",
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "extensions.autoCheckUpdates": false,
  "extensions.ignoreRecommendations": true,
  "files.autoSave": "off",
  "git.enabled": false,
  "remote.autoForwardPorts": false,
  "security.workspace.trust.enabled": false,
  "security.workspace.trust.startupPrompt": "never",
  "telemetry.telemetryLevel": "off",
};

/** Tries `action` until it gives something truthy. */
export async function eventually(what, action) {
  const deadline = Date.now() + PATIENCE_MS;
  for (let failure; ; await sleep(100)) {
    try {
      const value = await action();
      if (value) return value;
    } catch (error) {
      failure = error;
    }
    if (Date.now() > deadline) throw new Error(`${what} never came`, { cause: failure });
  }
}

export class Workbench {
  home = mkdtempSync(join(tmpdir(), "dbt-fanout-"));
  folder = join(this.home, "my work");
  project = join(this.folder, "café");

  constructor() {
    const filter = (path) => basename(path) !== "target";
    cpSync(join(repository, "examples/shop"), this.project, { recursive: true, filter });
    cpSync(join(repository, "editors/test-models"), join(this.project, "models"), {
      recursive: true,
    });
    writeFileSync(join(this.folder, "plain.sql"), "select 1\n");
    mkdirSync(join(this.home, "data/User"), { recursive: true });
  }

  configure(settings) {
    const path = join(this.home, "data/User/settings.json");
    writeFileSync(path, JSON.stringify({ ...SETTINGS, ...settings }));
  }

  async start(settings = {}, view = {}) {
    this.configure(settings);
    const env = { ...process.env, EXTENSIONS_GALLERY: "{}", XDG_CONFIG_HOME: this.home };
    const places = ["--user-data-dir", join(this.home, "data")];
    places.push("--extensions-dir", join(this.home, "extensions"));
    await run("code-server", [...places, "--install-extension", process.env.VSIX], { env });
    const quiet = [
      "--auth",
      "none",
      "--disable-telemetry",
      "--disable-update-check",
      "--disable-proxy",
    ];
    this.server = spawn("code-server", [...places, ...quiet, "--bind-addr", "127.0.0.1:0"], {
      env,
      detached: true,
      stdio: ["ignore", "pipe", "ignore"],
    });
    process.once("exit", () => this.killServer());
    createInterface(this.server.stdout).on("line", (line) => {
      this.url ??= line.match(/listening on (http:\S+)/)?.[1];
    });
    await eventually("code-server", () => this.url);
    this.browser = await chromium.launch({
      executablePath: process.env.CHROMIUM,
      args: ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    });
    this.page = await this.browser.newPage({ viewport: { width: 1400, height: 900 }, ...view });
    this.page.setDefaultTimeout(PATIENCE_MS);
    await this.page.goto(`${this.url}?folder=${encodeURIComponent(this.folder)}`);
  }

  killServer() {
    if (this.server && !this.isKilled) process.kill(-this.server.pid, "SIGKILL");
    this.isKilled = true;
  }

  async stop() {
    await this.browser?.close();
    const ended = this.server && once(this.server, "exit");
    this.killServer();
    await ended;
    rmSync(this.home, { recursive: true, force: true, maxRetries: 20 });
  }

  /** Picks the entry with this label, in the quick pick that is open. */
  async pick(label) {
    const name = this.page
      .locator(".quick-input-list .label-name")
      .getByText(label, { exact: true });
    await name.first().click();
  }

  async quickly(text, label) {
    const input = this.page.locator(".quick-input-box input");
    await eventually("the palette", async () => {
      await this.page.keyboard.press("F1");
      await input.fill(text, { timeout: 2000 });
      return true;
    });
    if (label) await this.pick(label);
    else await input.press("Enter");
  }

  command(title) {
    return this.quickly(`>${title}`, title);
  }

  async open(name) {
    await this.quickly(name, name);
    await this.editor(name).and(this.page.locator(".focused")).waitFor();
  }

  async focus(name, group) {
    await this.page.keyboard.press(`Control+${group}`);
    await this.editor(name).and(this.page.locator(".focused")).waitFor();
  }

  goTo(line, column) {
    return this.quickly(`:${line}:${column}`);
  }

  editor(name) {
    return this.page.locator(`.monaco-editor[data-uri$="/${encodeURIComponent(name)}"]`);
  }

  /** The lines in sight, in order. */
  textOf(name) {
    return this.editor(name).evaluate((editor) =>
      [...editor.querySelectorAll(".view-lines > .view-line")]
        .sort((a, b) => a.offsetTop - b.offsetTop)
        .map((line) => line.textContent.replaceAll("\u00a0", " "))
        .join("\n"),
    );
  }

  shows(name, text) {
    return eventually(`"${text}" in ${name}`, async () => (await this.textOf(name)).includes(text));
  }

  lens(name, title) {
    return this.editor(name).locator(".codelens-decoration a:visible").filter({ hasText: title });
  }

  /** Takes an action from the light bulb's menu, which closes when the findings change. */
  act(title) {
    const row = this.page.locator(".action-widget .monaco-list-row").filter({ hasText: title });
    const focused = row.and(this.page.locator(".focused"));
    return eventually(`the action ${title}`, async () => {
      await this.page.keyboard.press("Escape");
      await this.page.keyboard.press("Control+.");
      await row.first().waitFor({ timeout: 5000 });
      for (let presses = 0; presses < 30 && !(await focused.count()); presses++) {
        await this.page.keyboard.press("ArrowDown");
      }
      if (!(await focused.count())) return false;
      await this.page.keyboard.press("Enter");
      return true;
    });
  }

  status(text) {
    return this.page.locator(".statusbar-item").filter({ hasText: text });
  }

  toast(text) {
    return this.page.locator(".notification-list-item").filter({ hasText: text });
  }

  /** The frame of one of the panel's views. */
  view(name) {
    return eventually(`the ${name} view`, async () => {
      for (const frame of this.page.frames()) {
        if (await frame.locator(`body[data-view=${name}] header`).count()) return frame;
      }
    });
  }

  /** A command on the project's emulator, from outside the editor. */
  async locally(...words) {
    const options = ["--local", "--project-dir", this.project];
    return (await run(process.env.DBT_FANOUT, [...words, ...options])).stdout;
  }

  async query(sql) {
    return JSON.parse(await this.locally("show", "--output", "json", "--inline", sql)).show;
  }
}
