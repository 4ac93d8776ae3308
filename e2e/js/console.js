// Uses the console in Chromium, as an operator would. browser_test.go sets the scene.
import assert from 'node:assert/strict';
import { chromium } from 'playwright-core';

const scene = JSON.parse(process.argv[2]);
const browser = await chromium.launch({ executablePath: scene.chromium, args: ['--disable-quic'] });

// open returns a signed-in page, which notes whatever should never happen.
async function open(options) {
  const page = await (await browser.newContext({ viewport: { width: 1200, height: 720 }, ...options })).newPage();
  page.setDefaultTimeout(45_000);
  page.incidents = [];
  page.on('dialog', (dialog) => { page.incidents.push(`dialog ${dialog.message()}`); dialog.dismiss(); });
  page.on('pageerror', (error) => page.incidents.push(error.message));
  page.on('console', (message) => /Content.Security.Policy/.test(message.text()) && page.incidents.push(message.text()));
  await page.goto(scene.console);
  await page.getByLabel('User').fill('operator');
  await submit(page);
  await shows(page, 'operator', 'billing/invoices');
  return page;
}

// submit presses Enter, and waits for the next page.
const submit = (page) => Promise.all([page.waitForEvent('load'), page.keyboard.press('Enter')]);
const click = (page, role, name) => Promise.all([page.waitForEvent('load'), page.getByRole(role, { name, exact: true }).first().click()]);
const listed = (page) => page.locator('tbody th').allInnerTexts();

async function shows(page, ...texts) {
  const body = await page.locator('body').innerText();
  for (const text of texts) assert.ok(body.includes(text), `${page.url()} lacks "${text}":\n${body}`);
}

// look checks that the page fits a phone and has both themes.
async function look(page, name) {
  const backgrounds = new Set();
  for (const [size, width, colorScheme] of [['narrow', 360, 'dark'], ['wide', 1200, 'light']]) {
    await page.setViewportSize({ width, height: 720 });
    await page.emulateMedia({ colorScheme });
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is wider than ${width}px`);
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    if (scene.screenshots) await page.screenshot({ path: `${scene.screenshots}/${name}-${size}.png`, fullPage: true, caret: 'initial' });
  }
  assert.equal(backgrounds.size, 2, `${name} has one theme`);
}

async function importCard(page, url) {
  await click(page, 'link', 'Import');
  await page.getByLabel("The agent's URL").fill(url);
  await submit(page);
}

async function searchByKeyboard(page) {
  for (let tabs = 0; await page.evaluate(() => document.activeElement.name) !== 'q'; tabs++) {
    assert.ok(tabs < 10, 'Tab does not reach the search');
    await page.keyboard.press('Tab');
  }
  await page.keyboard.type('Documents');
  await submit(page);
  assert.deepEqual(await listed(page), ['billing/invoices', 'support/translator']);
  await click(page, 'link', 'finance');
  assert.deepEqual(await listed(page), ['billing/invoices']);
}

async function visitAgents(page) {
  await click(page, 'link', 'billing/invoices');
  await click(page, 'button', 'Fetch the card now');
  await shows(page, 'published', 'Send a reminder', 'JSONRPC 1.0', 'unsigned', 'changed', 'Calls answered\n1', 'Refused\n1');
  await look(page, 'agent');

  await click(page, 'link', 'Look up a task');
  await page.getByLabel('Task or context id').fill(scene.task);
  await submit(page);
  await shows(page, 'Owner\nowner');
  await look(page, 'owner');

  await click(page, 'link', 'Agents');
  await click(page, 'link', 'withheld 2');
  await click(page, 'link', 'billing/refunds');
  await shows(page, 'Why it is withheld', 'would break the signature', 'drop_signature');
  await look(page, 'withheld');
}

async function importGuardedCard(page) {
  await importCard(page, scene.guarded);
  await shows(page, 'The host wants a credential');
  await look(page, 'credential');
  await page.getByLabel('Bearer token').fill('card-token');
  await submit(page);
  await shows(page, 'Travel desk', 'Book a trip', 'https://login.example.com/token', 'Warnings');
  assert.match(await page.locator('#caddyfile').inputValue(), /^agent default\/travel-desk /m);
  assert.ok(!(await page.content()).includes('card-token'), 'the credential is in the page');
  await look(page, 'import');
}

async function viewHostileCards(page) {
  async function isText() {
    await shows(page, '<script>alert(5)</script>');
    assert.equal(await page.locator('script, img, iframe, [onerror]').count(), 0, `${page.url()} has the card's markup`);
    for (const href of await page.locator('a').evaluateAll((links) => links.map((link) => link.href))) {
      assert.ok(href.startsWith(scene.console), `${page.url()} links to ${href}`);
    }
  }
  for (const name of ['untrusted/withheld', 'untrusted/edited']) {
    await click(page, 'link', 'Agents');
    await isText();
    await click(page, 'link', name);
    await isText();
  }
  await look(page, 'hostile');
  await importCard(page, scene.hostile);
  await shows(page, 'javascript:alert(2)');
  await isText();
}

try {
  const page = await open();
  await look(page, 'agents');
  await searchByKeyboard(page);
  await visitAgents(page);
  await importGuardedCard(page);
  await viewHostileCards(page);
  assert.deepEqual(page.incidents, []);

  // Each of the two defences holds alone.
  await assert.rejects(page.addScriptTag({ content: 'alert(0)' }), /Content.Security.Policy/);
  const unprotected = await open({ bypassCSP: true });
  await viewHostileCards(unprotected);
  assert.deepEqual(unprotected.incidents, []);

  await page.goto(`${scene.elsewhere}/?target=${scene.console}/import`);
  await click(page, 'button', 'Win a prize');
  await shows(page, '403', 'another site');
  await look(page, 'error');
} finally {
  await browser.close();
}
