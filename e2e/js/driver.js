// Makes calls with the official clients. Each POST holds a jsRequest and is
// answered with an sdkResult: see ../js_test.go and ../interop_clients_test.go.
import { createPublicKey, randomUUID } from 'node:crypto';
import { json } from 'node:stream/consumers';
import * as types from '@a2a-js/sdk';
import * as current from '@a2a-js/sdk/client';
import { TaskNotFoundError } from '@a2a-js/sdk/errors';
import * as legacy from 'a2a-sdk-v03/client';
import { serve } from './serve.js';

const sdks = {
  1.3: {
    module: current,
    TaskNotFoundError,
    sendParams: ({ text, taskId, contextId, immediate, configId, webhook }) => types.SendMessageRequest.fromJSON({
      message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text }], taskId, contextId },
      configuration: { returnImmediately: immediate, taskPushNotificationConfig: webhook && { id: configId, url: webhook } },
    }),
    unwrap: (event) => event.payload.value,
    state: (state) => types.taskStateToJSON(state),
    text: (part) => part.content.value,
    operations: (client, { taskId, contextId, configId, webhook, pageToken }) => ({
      async list() {
        const page = await client.listTasks(types.ListTasksRequest.fromJSON({ contextId, pageSize: 1, pageToken }));
        return { items: page.tasks.map((task) => task.id), pageToken: page.nextPageToken };
      },
      createPush: async () => webhooks(await client.createTaskPushNotificationConfig(
        types.TaskPushNotificationConfig.fromJSON({ taskId, id: configId, url: webhook }))),
      getPush: async () => webhooks(await client.getTaskPushNotificationConfig({ taskId, id: configId })),
      listPush: async () => webhooks(...(await client.listTaskPushNotificationConfig({ taskId })).configs),
      deletePush: () => client.deleteTaskPushNotificationConfig({ taskId, id: configId }),
    }),
  },
  0.3: {
    module: legacy,
    TaskNotFoundError: legacy.TaskNotFoundError,
    sendParams: ({ text, taskId, contextId, immediate, configId, webhook }) => ({
      message: { kind: 'message', messageId: randomUUID(), role: 'user', parts: [{ kind: 'text', text }], taskId, contextId },
      configuration: { blocking: !immediate, pushNotificationConfig: webhook && { id: configId, url: webhook } },
    }),
    unwrap: (event) => event,
    state: (state) => state,
    text: (part) => part.text,
    operations: (client, { taskId, configId, webhook }) => ({
      createPush: async () => webhooks(await client.setTaskPushNotificationConfig({ taskId, pushNotificationConfig: { id: configId, url: webhook } })),
      getPush: async () => webhooks(await client.getTaskPushNotificationConfig({ id: taskId, pushNotificationConfigId: configId })),
      listPush: async () => webhooks(...(await client.listTaskPushNotificationConfig({ id: taskId }))),
      deletePush: () => client.deleteTaskPushNotificationConfig({ id: taskId, pushNotificationConfigId: configId }),
    }),
  },
};

const webhooks = (...configs) => ({ items: configs.map((config) => (config.pushNotificationConfig ?? config).url) });

// Adds a task, a message or an update to result.
function absorb(sdk, result, event) {
  result.taskId ||= event.id ?? event.taskId;
  result.contextId ||= event.contextId;
  if (event.status) result.state = sdk.state(event.status.state);
  for (const holder of event.artifacts ?? [event.artifact ?? event]) {
    result.text = (result.text ?? '') + (holder.parts ?? []).map(sdk.text).join('');
  }
  return result;
}

// Reaches one origin only, so a card that leads round the gateway fails the call.
function fetchAt(base, credentials) {
  return (url, init) => {
    if (new URL(url).origin !== new URL(base).origin) throw new Error(`the card sent the client to ${url}, not to ${base}`);
    const headers = new Headers(init?.headers);
    for (const [name, values] of Object.entries(credentials ?? {})) headers.set(name, values.join(', '));
    return fetch(url, { ...init, headers, redirect: 'error' });
  };
}

function verifier(jwks) {
  return types.verifyAgentCardSignature(async (kid) => {
    const { keys } = await (await fetch(jwks)).json();
    return createPublicKey({ key: keys.find((key) => key.kid === kid), format: 'jwk' });
  });
}

async function connect(sdk, { base, binding, credentials, jwks, verifyRaw }) {
  const fetchImpl = fetchAt(base, credentials);
  const cardResolver = new sdk.module.DefaultAgentCardResolver({ fetchImpl });
  const card = await cardResolver.resolve(`${base}/`);
  if (jwks) {
    const raw = async () => (await fetchImpl(`${base}/${types.AGENT_CARD_PATH}`, { headers: { 'A2A-Version': '1.0' } })).json();
    await verifier(jwks)(verifyRaw ? await raw() : card);
  }
  const Transport = { JSONRPC: sdk.module.JsonRpcTransportFactory, 'HTTP+JSON': sdk.module.RestTransportFactory }[binding];
  return new sdk.module.ClientFactory({ transports: [new Transport({ fetchImpl })], cardResolver }).createFromAgentCard(card);
}

async function perform(sdk, client, call) {
  const id = call.taskId;
  const one = async (event) => absorb(sdk, {}, await event);
  const all = async (events, afterFirst) => {
    const result = {};
    for await (const event of events) {
      absorb(sdk, result, sdk.unwrap(event));
      await afterFirst?.();
      afterFirst = undefined;
    }
    return result;
  };
  const operations = {
    send: () => one(client.sendMessage(sdk.sendParams(call))),
    stream: () => all(client.sendMessageStream(sdk.sendParams(call))),
    get: () => one(client.getTask({ id })),
    cancel: () => one(client.cancelTask({ id })),
    subscribe: () => all(client.resubscribeTask({ id }), () => client.cancelTask({ id })),
    async extendedCard() {
      const card = await client.getAgentCard();
      const interfaces = [card, ...(card.supportedInterfaces ?? []), ...(card.additionalInterfaces ?? [])];
      return { text: card.skills.map((skill) => skill.id).join(' '), items: interfaces.map((i) => i.url).filter(Boolean) };
    },
    ...sdk.operations(client, call),
  };
  if (!operations[call.op]) throw new Error(`the client has no operation ${call.op}`);
  return (await operations[call.op]()) ?? {};
}

serve(async (request, response) => {
  const { client, call } = await json(request);
  const sdk = sdks[client.sdk];
  const result = await connect(sdk, client).then((connected) => perform(sdk, connected, call)).catch((error) => ({
    error: String(error),
    // The clients wrap an error that arrives as a stream event.
    notFound: [error, error.cause].some((e) => e instanceof sdk.TaskNotFoundError),
  }));
  response.end(JSON.stringify(result));
});
