// One session in real VS Code. Each test goes on from where the last one stopped.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { eventually, Workbench } from "./workbench.mjs";

const PREVIEW = "Script preview";
const code = new Workbench();
let page;
let isBroken = false;

/** After a failure the later steps could only wait in vain. */
function step(name, body) {
  test(name, async (context) => {
    if (isBroken) return context.skip("an earlier step failed");
    isBroken = true;
    try {
      await body();
    } catch (error) {
      await page.screenshot({
        path: join(import.meta.dirname, "../../../target/vscode-failure.png"),
      });
      throw error;
    }
    isBroken = false;
  });
}

/** Waits for a run that had not begun when `action` was called, and gives the runs view. */
async function ran(action, summary) {
  ran.count = (ran.count ?? 0) + 1;
  await action();
  const view = await code.view("runs");
  await eventually("the run", async () => (await view.locator("option").count()) === ran.count);
  await view.getByRole("button", { name: "Cancel" }).waitFor({ state: "hidden" });
  assert.match(await view.getByRole("status").textContent(), summary);
  return view;
}

/** The ids of the servers that run from this test's own directory. */
function servers() {
  const processes = execFileSync("ps", ["-Aww", "-o", "pid=,args="], { encoding: "utf8" }).split(
    "\n",
  );
  const own = processes.filter(
    (line) => line.includes(code.home) && line.endsWith("dbt-fanout lsp"),
  );
  return own.map((line) => Number.parseInt(line, 10));
}

before(async () => {
  const output = (dataset) => ({
    type: "bigquery",
    method: "oauth-secrets",
    token: "x",
    project: "shop",
    dataset,
    api_endpoint: "http://127.0.0.1:9",
  });
  const profile = {
    shop: { target: "dev", outputs: { dev: output("dev"), prod: output("prod") } },
  };
  writeFileSync(join(code.project, "profiles.yml"), JSON.stringify(profile));
  await code.start({ "security.workspace.trust.enabled": true });
  page = code.page;
});
after(() => code.stop());

step("nothing runs until the workspace is trusted", async () => {
  await code.status("dbt-fanout: untrusted workspace").click();
  assert.deepEqual(servers(), []);
  await code
    .toast("until you trust")
    .getByRole("button", { name: "Manage Workspace Trust" })
    .click();
  await page
    .getByRole("button", { name: /^Trust(,|$| Ctrl)/ })
    .first()
    .click();
  await code.status("shop: dev").waitFor();
  assert.equal(servers().length, 1);
});

step("only a project's SQL changes its language", async () => {
  await code.open("orders.sql");
  await code.status("dbt SQL").waitFor();
  await code.open("plain.sql");
  await code.status(/^\s*(MS )?SQL\s*$/).waitFor();
});

step("a broken config is marked, and its quick fix mends it", async () => {
  await code.open("orders.sql");
  await code.goTo(7, 22);
  await page.keyboard.press("Delete");
  const squiggle = code.editor("orders.sql").locator(".squiggly-error, .squiggly-warning");
  await squiggle.first().waitFor();
  await code.act("variable_set_relation");
  await code.shows("orders.sql", "'variable_set_relation'");
  await squiggle.first().waitFor({ state: "detached" });
});

step("the preview follows typing, and keeps its place through an error", async () => {
  await code.command("View: Close Primary Side Bar");
  await code.lens("orders.sql", /^Preview/).click();
  await code.shows(PREVIEW, "-- orders");
  await code.lens(PREVIEW, "Python adapter").waitFor();
  const top = () =>
    code
      .editor(PREVIEW)
      .locator(".lines-content")
      .evaluate((it) => it.style.top);
  await code.focus(PREVIEW, 2);
  await code.goTo(44, 1);
  await code.focus("orders.sql", 1);
  await eventually("the scroll", async () => (await top()) !== "0px");
  const before = await top();
  await page.keyboard.press("Control+End");
  await page.keyboard.insertText("and {{ 40 + }} > 0");
  await code.editor("orders.sql").locator(".squiggly-error").first().waitFor();
  for (const _ of "}} > 0") await page.keyboard.press("ArrowLeft");
  await page.keyboard.type("2 ");
  await code.shows(PREVIEW, "and 42 > 0");
  assert.equal(await top(), before);
});

step("the preview follows the model, the set and the adapter", async () => {
  await code.open("daily_sales.sql");
  await code.shows(PREVIEW, "daily_sales");
  await code.lens(PREVIEW, "3 sets").click();
  await code.pick("day=2026-09-02");
  await code.lens(PREVIEW, "day=2026-09-02").waitFor();
  const ours = await code.textOf(PREVIEW);
  await code.lens(PREVIEW, "Python adapter's script").click();
  await eventually("another script", async () => (await code.textOf(PREVIEW)) !== ours);
  await code.focus(PREVIEW, 2);
  await code.command("View: Close Editor");
});

step("the script can be peeked", async () => {
  await code.open("daily_sales.sql");
  await code.command("dbt-fanout: Peek the Script");
  await code.shows("Script", "daily_sales");
  await page.keyboard.press("Escape");
});

step("the code action runs the unsaved model on the emulator", async () => {
  await code.open("orders.sql");
  await code.goTo(12, 3);
  await page.keyboard.insertText("'in ' || ");
  const view = await ran(() => code.act("Run locally with upstream"), /^Built orders/);
  await view.getByRole("row", { name: /done.*Zürich/ }).waitFor();
  await view.getByRole("img", { name: /^Timeline of \d+ sets/ }).waitFor();
  const cities = await code.query("select distinct city from {{ ref('orders') }} order by 1");
  assert.deepEqual(
    cities.map((row) => row.city),
    ["in Leeds", "in Lisbon", "in Zürich"],
  );
});

step("the status bar switches the target", async () => {
  await code.status("shop: dev").click();
  await code.pick("prod");
  await code.status("shop: prod").click();
  await code.pick("dev");
  await code.status("shop: dev").click();
  await code.pick("Local emulator");
  await code.status("shop: local emulator").waitFor();
});

step("a full refresh asks first", async () => {
  await code.lens("orders.sql", "Full refresh").click();
  const dialog = page.getByRole("dialog").filter({ hasText: "on the emulator" });
  await ran(() => dialog.getByRole("button", { name: "Full refresh" }).click(), /^Built orders/);
});

step("a backfill runs its range", async () => {
  await code.open("daily_sales.sql");
  await code.command("dbt-fanout: Backfill a Range…");
  await page.getByText("Backfill daily_sales").waitFor();
  await page.locator(".quick-input-box input").fill("day=2026-09-02..2026-09-03");
  await ran(() => page.keyboard.press("Enter"), /^Built daily_sales \(2 sets/);
});

step("a failed set shows its error as text, and can be retried", async () => {
  await code.open("picky.sql");
  await code.lens("picky.sql", "Preview").waitFor();
  const run = page.locator(".editor-actions").getByRole("button", { name: "Run", exact: true });
  const view = await ran(() => run.click(), /^picky.* failed/);
  await view.getByRole("row", { name: /failed n=9.*<b>no<\/b> such store/ }).waitFor();
  appendFileSync(join(code.project, "seeds/stores.csv"), "9,Oslo,EUR\n");
  await code.locally("seed", "--select", "stores");
  await ran(() => view.getByRole("button", { name: "Retry" }).click(), /^Built picky/);
});

step("a run shows its sets live, until it is cancelled", async () => {
  await code.open("endless.sql");
  await ran(async () => {
    await code.lens("endless.sql", /^Run$/).click();
    const view = await code.view("runs");
    await view.getByText(/^endless: [1-9]\d* of 5,000 sets done/).waitFor();
    await view.getByRole("button", { name: "Cancel" }).click();
  }, /^endless was cancelled/);
});

step("the results grid shows text, and sorts by keyboard", async () => {
  await code.open("markup.sql");
  await code.command("dbt-fanout: Show Rows");
  const view = await code.view("results");
  await view.getByRole("gridcell", { name: "<img src=x onerror=alert(1)>" }).waitFor();
  assert.equal(await view.locator("img").count(), 0);
  for (const key of ["ArrowUp", "Enter"]) await view.getByRole("grid").press(key);
  const cells = await view.getByRole("gridcell").allTextContents();
  assert.deepEqual(cells.slice(0, 3), ["9", "NULL", "10"]);
});

step("the lineage opens a model, by click or by keyboard", async () => {
  await code.open("orders.sql");
  await code.command("dbt-fanout: Show Lineage");
  const view = await code.view("lineage");
  await view.getByRole("link", { name: /^daily_sales/ }).click();
  const current = view.locator("[aria-current=true]");
  await current.filter({ hasText: "daily_sales" }).press("ArrowRight");
  await view.locator(".node:focus").press("Enter");
  await code.editor("best_days.sql").waitFor();
});

step("a crashed server is explained, and restarts", async () => {
  process.kill(servers()[0], "SIGKILL");
  await code.status("dbt-fanout: stopped").waitFor();
  await code.toast("stopped unexpectedly").getByRole("button", { name: "Restart" }).click();
  await code.status("shop: local emulator").waitFor();
});

step("a missing server is explained", async () => {
  const settings = { "dbt-fanout.path": "nowhere/dbt-fanout" };
  writeFileSync(join(code.folder, ".vscode/settings.json"), JSON.stringify(settings));
  await code.toast("Install dbt-fanout, or set dbt-fanout.path").waitFor();
  await code.status("dbt-fanout: not found").waitFor();
});
