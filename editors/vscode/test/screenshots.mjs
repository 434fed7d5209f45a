// Photographs every view in a light and a dark theme, for a person to look at.
// `scripts/test-editors screenshots` runs it, and the pictures go to target/screenshots.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Workbench } from "./workbench.mjs";

const directory = join(import.meta.dirname, "../../../target/screenshots");

/** Sets of uneven size, of which one fails. */
const VISITS = `{{ config(
    materialized='script',
    execute_ext={
        'variable_set_values': sets_of('store', range(1, 25) | list),
        'worker_pool_size': 4,
    },
) }}

select if(@store = 3, error('store 3 has no till'), count(distinct md5(cast(n as string))))
from unnest(generate_array(1, if(@store = 6, 900000, 20000))) as n
`;

for (const [tone, theme] of [
  ["dark", "Dark Modern"],
  ["light", "Light Modern"],
]) {
  const code = new Workbench();
  code.folder = code.project;
  writeFileSync(join(code.project, "models/visits.sql"), VISITS);
  const settings = {
    "workbench.colorTheme": theme,
    "dbt-fanout.local": true,
    "breadcrumbs.enabled": false,
  };
  await code.start(settings, { viewport: { width: 1500, height: 880 } });
  const { page } = code;
  const shoot = async (name) => {
    await page.mouse.move(300, 10);
    await sleep(1500);
    await page.screenshot({ path: join(directory, `${name}-${tone}.png`) });
  };
  const finished = async (text) => (await code.view("runs")).getByText(text).waitFor();
  try {
    await code.status("local emulator").waitFor();
    await code.command("Welcome: Open Walkthrough...");
    await code.pick("Get started with dbt-fanout");
    await shoot("walkthrough");
    await code.command("View: Close Editor");
    await code.command("View: Close Primary Side Bar");
    await code.open("orders.sql");
    await code.command("dbt-fanout: Peek the Script");
    await shoot("peek");
    await page.keyboard.press("Escape");
    await code.command("dbt-fanout: Run with Upstream");
    await finished(/^Built orders/);
    await code.command("dbt-fanout: Preview the Script");
    await shoot("upstream");
    await code.command("dbt-fanout: Show Rows");
    await (await code.view("results")).getByRole("gridcell").first().waitFor();
    await shoot("results");
    await code.command("dbt-fanout: Show Lineage");
    await shoot("lineage");
    await code.open("visits.sql");
    await code.command("dbt-fanout: Run");
    await finished("store=8");
    await shoot("running");
    await finished(/^visits.*store=3 failed/);
    await shoot("failed");
    await code.open("daily_sales.sql");
    await code.command("dbt-fanout: Estimate");
    await finished(/^daily_sales would/);
    await page.keyboard.insertText("{{ ref('order') }}");
    await shoot("estimate");
    await code.command("File: Revert File");
    await code.command("dbt-fanout: Backfill a Range…");
    await page.getByText("Backfill daily_sales").waitFor();
    await page.keyboard.insertText("2026-09-01..2026-09-14");
    await shoot("backfill");
    await page.keyboard.press("Enter");
    await finished(/^Built daily_sales/);
    await shoot("preview");
  } finally {
    await shoot("last");
    await code.stop();
  }
}
