// Calls gateways from pages of other origins in Chromium. cors_browser_test.go sets the scene.
import assert from 'node:assert/strict';
import { chromium } from 'playwright-core';

const scene = JSON.parse(process.argv[2]);
const browser = await chromium.launch({ executablePath: scene.chromium, args: ['--disable-quic'] });

// pageAt returns a fetch that runs in a page of origin. Its status is "blocked"
// if the browser keeps the answer from the page.
async function pageAt(origin) {
  const page = await browser.newPage();
  await page.goto(origin, { timeout: 120_000 });
  return (url, init) => page.evaluate(async ([url, init]) => {
    try {
      const response = await fetch(url, init);
      return { status: response.status, headers: Object.fromEntries(response.headers), body: await response.text() };
    } catch (error) {
      return { status: 'blocked', body: error.message };
    }
  }, [url, init]);
}

async function expect(status, request) {
  const reply = await request;
  assert.equal(reply.status, status, `got ${reply.status}, want ${status}: ${reply.body}`);
  return reply;
}

const anonymous = { 'A2A-Version': '1.0', 'Content-Type': 'application/json' };
const signedIn = { ...anonymous, Authorization: `Bearer ${scene.token}` };
const message = (text) => ({ message: { messageId: crypto.randomUUID(), role: 'ROLE_USER', parts: [{ text }] } });
const rpc = (method, params, headers) => ({ method: 'POST', headers, body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }) });

// discover follows the catalog to its one agent, and returns that card's URLs by binding.
async function discover(fetch, gateway, headers) {
  const catalog = await expect(200, fetch(`${gateway}/.well-known/api-catalog`, { headers }));
  const base = JSON.parse(catalog.body).linkset[0].item[0].href;
  const card = await expect(200, fetch(`${base}.well-known/agent-card.json`, { headers }));
  assert.ok(card.headers.etag, 'the page cannot read the ETag');
  await expect(304, fetch(base, { headers: { ...headers, 'If-None-Match': card.headers.etag } }));
  return Object.fromEntries(JSON.parse(card.body).supportedInterfaces.map((i) => [i.protocolBinding, i.url]));
}

async function callFromTheApplication(fetch) {
  const urls = await discover(fetch, scene.recipe, signedIn);
  const denied = await expect(401, fetch(urls.JSONRPC, rpc('SendMessage', message('forbidden'), anonymous)));
  assert.match(denied.headers['www-authenticate'], /^Bearer/);

  const sent = await expect(200, fetch(urls.JSONRPC, rpc('SendMessage', message('hello'), signedIn)));
  const { id } = JSON.parse(sent.body).result.task;
  const got = await expect(200, fetch(`${urls['HTTP+JSON'].replace(/\/$/, '')}/tasks/${id}`, { headers: signedIn }));
  assert.equal(JSON.parse(got.body).id, id);
  const streamed = await expect(200, fetch(urls.JSONRPC, rpc('SendStreamingMessage', message('count 2'), signedIn)));
  assert.match(streamed.body, /TASK_STATE_COMPLETED/);
}

// Reading the card at the same URL, with the same headers, must not earn a page the right to call.
async function failToCall(fetch, url, headers) {
  await expect(200, fetch(url, { headers }));
  await expect('blocked', fetch(url, rpc('SendMessage', message('forbidden'), headers)));
}

try {
  await callFromTheApplication(await pageAt(scene.application));

  const elsewhere = await pageAt(scene.elsewhere);
  await expect(401, elsewhere(`${scene.recipe}/.well-known/api-catalog`));
  await failToCall(elsewhere, (await discover(elsewhere, scene.recipe, signedIn)).JSONRPC, signedIn);
  await failToCall(elsewhere, (await discover(elsewhere, scene.open, {})).JSONRPC, anonymous);
} finally {
  await browser.close();
}
