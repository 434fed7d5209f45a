// Uses the service's pages as a person would. With SCREENSHOTS set, it saves each one there.
const assert = require("node:assert/strict");
const { chromium } = require("playwright-core");

const [url, dataset] = process.argv.slice(2);

async function visit(page) {
  const problems = [];
  page.on(
    "console",
    (message) => /Content Security/.test(message.text()) && problems.push(message.text()),
  );
  const look = async (name) => {
    if (process.env.SCREENSHOTS) {
      await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png`, fullPage: true });
    }
    const overflow = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
    assert.ok(overflow <= 0, `${name} is too wide`);
  };
  const follow = (name) => page.getByRole("link", { name, exact: true }).click();
  const register = async (target) => {
    await page.getByLabel("Table or dataset").fill(target);
    await page.getByRole("button", { name: "Register" }).click();
  };

  await page.goto(url);
  await follow(`${dataset}.src`);
  const days = await page.locator("time").evaluateAll((all) => all.map((it) => it.dateTime));
  assert.deepEqual(days, ["2026-08-31", "2026-09-03", "2026-09-04"]);
  assert.match(await page.locator("time").nth(1).getAttribute("title"), /2 windows/);
  await look("table");

  await follow("Runs");
  await look("runs");
  await follow("Run 4");
  await page.getByText("Access Denied: <b>Table</b>").waitFor();
  await look("run");

  await follow("Tables");
  await follow("1 permission");
  assert.match(
    await page.locator("pre").innerText(),
    /^gcloud projects add-iam-policy-binding local .*dataViewer/s,
  );
  await look("permissions");

  await follow("Register");
  await register('"><b>one');
  assert.match(await page.getByRole("alert").innerText(), /<b>one" is neither/);
  await look("refused");
  await register(dataset);
  await page.getByLabel("spare").uncheck();
  await page.getByLabel("src").uncheck();
  await look("choice");
  await page.getByRole("button").click();
  assert.match(await page.getByRole("status").innerText(), /Registered 1 table/);
  await register(`${dataset}.spare`);
  await follow("See all tables");
  await page.getByRole("link", { name: `${dataset}.spare` }).waitFor();
  assert.equal(await page.locator("tbody tr").count(), 3);
  await look("tables");

  await page.setViewportSize({ width: 380, height: 700 });
  await page.emulateMedia({ colorScheme: "dark" });
  await follow(`${dataset}.src`);
  await look("narrow");
  assert.deepEqual(problems, []);
}

async function main() {
  const args = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
  ];
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });
  try {
    await visit(await browser.newPage({ viewport: { width: 1150, height: 520 } }));
  } finally {
    await browser.close();
  }
}

main();
