// Runs rocketmq-client-nodejs for the tests. sdk.go describes the requests.
'use strict';

const net = require('node:net');
const readline = require('node:readline');
const { setTimeout: sleep } = require('node:timers/promises');
const rocketmq = require('rocketmq-client-nodejs');

// Values of the protocol's enums, which the SDK does not export.
const RESOLUTIONS = { unknown: 0, commit: 1, rollback: 2 };
const SQL = 2;

function configuration(request) {
  return {
    endpoints: request.endpoint,
    namespace: '',
    sslEnabled: request.tls,
    requestTimeout: 30000,
    sessionCredentials: request.accessKey && { accessKey: request.accessKey, accessSecret: request.secretKey },
  };
}

function build(sent) {
  return {
    topic: sent.topic,
    tag: sent.tag,
    keys: sent.keys,
    properties: new Map(Object.entries(sent.properties ?? {})),
    body: Buffer.from(sent.body, 'base64'),
    messageGroup: sent.group,
    deliveryTimestamp: sent.deliverAt && new Date(sent.deliverAt * 1000),
  };
}

function describe(view) {
  if (view.corrupted) {
    throw new Error(`the body of ${view.messageId} does not match its digest`);
  }
  return {
    message: {
      topic: view.topic,
      tag: view.tag,
      keys: view.keys,
      properties: Object.fromEntries(view.properties),
      body: view.body.toString('base64'),
      group: view.messageGroup,
      deliverAt: Math.floor((view.deliveryTimestamp ?? 0) / 1000),
    },
    receipt: { id: view.messageId },
    retries: view.deliveryAttempt - 1,
    deliveredAt: Date.now() * 1000,
  };
}

function receipt(result) {
  return { receipt: { id: result.messageId, recallHandle: result.recallHandle } };
}

// A producer or a consumer. Each public method answers the request of that name.
class Client {
  #sdk;
  #seen = [];
  #deliveries = new Map();
  #views = new Map();
  #transactions = new Map();

  async producer(request) {
    const outcome = request.producer.check;
    const check = async view => {
      this.#seen.push(describe(view));
      return RESOLUTIONS[outcome];
    };
    this.#sdk = new rocketmq.Producer({ ...configuration(request), topic: request.topic, checker: outcome && { check } });
    await this.#sdk.startup();
  }

  async consumer(request) {
    const options = request.consumer;
    const expression = options.sql ? new rocketmq.FilterExpression(options.sql, SQL) : options.tags ?? '*';
    const common = { ...configuration(request), consumerGroup: options.group, subscriptions: new Map([[request.topic, expression]]) };
    this.#sdk = options.style === 'simple'
      ? new rocketmq.SimpleConsumer({ ...common, awaitDuration: options.awaitSeconds * 1000 })
      : new rocketmq.PushConsumer({ ...common, messageListener: { consume: view => this.#consume(view, options) } });
    await this.#sdk.startup();
  }

  async #consume(view, options) {
    this.#seen.push(describe(view));
    if (view.tag !== 'poison') {
      return rocketmq.ConsumeResult.SUCCESS;
    }
    await sleep((options.holdSeconds ?? 0) * 1000);
    const delivery = (this.#deliveries.get(view.messageId) ?? 0) + 1;
    this.#deliveries.set(view.messageId, delivery);
    return delivery <= (options.failures ?? 0) ? rocketmq.ConsumeResult.FAILURE : rocketmq.ConsumeResult.SUCCESS;
  }

  async close() {
    await this.#sdk.shutdown();
  }

  take() {
    return { messages: this.#seen.splice(0) };
  }

  async send(request) {
    return receipt(await this.#sdk.send(build(request.messages[0])));
  }

  async begin(request) {
    const transaction = this.#sdk.beginTransaction();
    const result = await this.#sdk.send(build(request.messages[0]), transaction);
    this.#transactions.set(result.messageId, transaction);
    return receipt(result);
  }

  async end(request) {
    await this.#transactions.get(request.key)[request.outcome]();
  }

  async recall(request) {
    return receipt(await this.#sdk.recallMessage(request.topic, request.key));
  }

  async receive(request) {
    const views = await this.#sdk.receive(request.max, request.invisibleSeconds * 1000);
    views.forEach(view => this.#views.set(view.messageId, view));
    return { messages: views.map(describe) };
  }

  async ack(request) {
    await this.#sdk.ack(this.#views.get(request.key));
  }

  async change(request) {
    await this.#sdk.changeInvisibleDuration(this.#views.get(request.key), request.invisibleSeconds * 1000);
  }
}

function failure(error) {
  let text = '';
  for (let cause = error; cause; cause = cause.cause) {
    text += `${cause}; `;
  }
  return { error: text, code: Number(/(?:response-code=|code: )(\d{5})/.exec(text)?.[1] ?? 0) };
}

// The SDK drops a stream's error listener while it replaces the stream. One client's late
// error must not end the others.
process.on('uncaughtException', error => console.error('uncaught:', error));

const clients = new Map();
const [host, port] = process.argv[2].split(':');
const socket = net.connect(Number(port), host, () => console.log('driver ready'));
socket.on('close', () => process.exit(0));
readline.createInterface({ input: socket }).on('line', async line => {
  const request = JSON.parse(line);
  if (!clients.has(request.handle)) {
    clients.set(request.handle, new Client());
  }
  let reply;
  try {
    reply = await clients.get(request.handle)[request.op](request);
  } catch (error) {
    reply = failure(error);
  }
  socket.write(JSON.stringify({ id: request.id, ...reply }) + '\n');
});
