// An agent on the official SDK, with no idea of users.
//
//   node agent.js 1.3|0.3 ADVERTISED_URL
//
// JSON-RPC is at /rpc and REST at /rest. SDK 1.3 serves protocol 0.3 as well.
// Of the Go example agent's commands it has count, wait, state, say and echo.
import { randomUUID } from 'node:crypto';
import express from 'express';
import { serve } from './serve.js';

const [sdk, url] = process.argv.slice(2);

const skill = (id) => ({ id, name: id, description: `The skill ${id}.`, tags: ['example'] });
const description = {
  name: 'JavaScript agent',
  description: 'Does what the text of a message says.',
  version: '1.0.0',
  defaultInputModes: ['text/plain'],
  defaultOutputModes: ['text/plain'],
  skills: [skill('commands')],
};
const extendedSkills = [skill('commands'), skill('extended')];
const endpoints = Object.entries({ JSONRPC: `${url}/rpc`, 'HTTP+JSON': `${url}/rest` });

// events builds each kind of event in one SDK's own types.
function executor(events) {
  const waiting = new Map();
  return {
    async execute({ taskId, contextId, task, userMessage }, bus) {
      const ids = { taskId, contextId };
      const text = events.textOf(userMessage);
      const [, command, argument] = text.match(/^(\S*) ?(.*)$/s);
      if (command === 'say') {
        bus.publish(events.message(contextId, argument));
        return bus.finished();
      }
      bus.publish(events.task(ids, task?.history ?? [userMessage]));
      bus.publish(events.status(ids, 'working'));
      let state = 'completed';
      if (command === 'wait') {
        await new Promise((resolve) => waiting.set(taskId, resolve));
        state = 'canceled';
      } else if (command === 'state') {
        state = argument;
      } else if (command === 'count') {
        for (let i = 1; i <= Number(argument); i++) bus.publish(events.artifact(ids, String(i)));
      } else {
        bus.publish(events.artifact(ids, text));
      }
      bus.publish(events.status(ids, state));
    },
    async cancelTask(taskId, bus) {
      if (waiting.has(taskId)) waiting.get(taskId)();
      else bus.publish(events.status({ taskId }, 'canceled'));
    },
  };
}

async function current() {
  const types = await import('@a2a-js/sdk');
  const { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } = await import('@a2a-js/sdk/server');
  const status = (state) => ({ state: `TASK_STATE_${state.toUpperCase().replace('-', '_')}`, timestamp: new Date().toISOString() });
  const events = {
    textOf: (message) => message.parts.map((part) => part.content?.value).join(''),
    message: (contextId, text) =>
      AgentEvent.message(types.Message.fromJSON({ messageId: randomUUID(), contextId, role: 'ROLE_AGENT', parts: [{ text }] })),
    task: ({ taskId, contextId }, history) =>
      AgentEvent.task({ ...types.Task.fromJSON({ id: taskId, contextId, status: status('submitted') }), history }),
    status: (ids, state) => AgentEvent.statusUpdate(types.TaskStatusUpdateEvent.fromJSON({ ...ids, status: status(state) })),
    artifact: (ids, text) =>
      AgentEvent.artifactUpdate(types.TaskArtifactUpdateEvent.fromJSON({ ...ids, artifact: { artifactId: randomUUID(), parts: [{ text }] } })),
  };
  const card = {
    ...description,
    capabilities: { streaming: true, pushNotifications: true, extendedAgentCard: true },
    supportedInterfaces: ['1.0', '0.3'].flatMap((protocolVersion) =>
      endpoints.map(([protocolBinding, url]) => ({ url, protocolBinding, protocolVersion }))),
  };
  const extended = async () => types.AgentCard.fromJSON({ ...card, skills: extendedSkills });
  return {
    handlers: await import('@a2a-js/sdk/server/express'),
    requestHandler: new DefaultRequestHandler(
      types.AgentCard.fromJSON(card), new InMemoryTaskStore(), executor(events), undefined, undefined, undefined, extended),
  };
}

async function legacy() {
  const { DefaultRequestHandler, InMemoryTaskStore } = await import('a2a-sdk-v03/server');
  const parts = (text) => [{ kind: 'text', text }];
  const events = {
    textOf: (message) => message.parts.map((part) => part.text).join(''),
    message: (contextId, text) => ({ kind: 'message', messageId: randomUUID(), contextId, role: 'agent', parts: parts(text) }),
    task: ({ taskId, contextId }, history) => ({ kind: 'task', id: taskId, contextId, status: { state: 'submitted' }, history }),
    status: (ids, state) => ({ kind: 'status-update', ...ids, status: { state }, final: state !== 'working' }),
    artifact: (ids, text) => ({ kind: 'artifact-update', ...ids, artifact: { artifactId: randomUUID(), parts: parts(text) } }),
  };
  const card = {
    ...description,
    protocolVersion: '0.3.0',
    capabilities: { streaming: true, pushNotifications: true },
    supportsAuthenticatedExtendedCard: true,
    url: `${url}/rpc`,
    preferredTransport: 'JSONRPC',
    additionalInterfaces: endpoints.map(([transport, url]) => ({ url, transport })),
  };
  const extended = async () => ({ ...card, skills: extendedSkills });
  return {
    handlers: await import('a2a-sdk-v03/server/express'),
    requestHandler: new DefaultRequestHandler(card, new InMemoryTaskStore(), executor(events), undefined, undefined, undefined, extended),
  };
}

const { handlers, requestHandler } = await { 1.3: current, 0.3: legacy }[sdk]();
const options = {
  requestHandler,
  agentCardProvider: requestHandler,
  userBuilder: handlers.UserBuilder.noAuthentication,
  legacyCompat: { enabled: true },
};
serve(express()
  .use('/.well-known/agent-card.json', handlers.agentCardHandler(options))
  .use('/rpc', handlers.jsonRpcHandler(options))
  .use('/rest', handlers.restHandler(options)));
