// The HTTP handler of docs/rings.md, taken from the page and served on the loopback interface.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, get, type IncomingMessage, type ServerResponse } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { compileFunction } from 'node:vm';
import { expect, it, onTestFinished, vi } from 'vitest';

import { cholesky, createRing, type HostArray, type HostRing } from '../../lib/index.js';
import { describeDevices } from '../support/devices.js';
import { bytesOf } from '../support/elements.js';

type Handler = (a: HostArray, ring: HostRing, response: ServerResponse) => Promise<void>;

/** 16 MiB, more than a socket takes at once, so a response reads its slot for a while. */
const shape = [2 ** 20, 2, 2];
const PATIENCE = { timeout: 60_000 };

/** Matrices that are `value` times the identity. */
function diagonals(value: number): HostArray<Float32Array> {
  const data = new Float32Array(4 * shape[0]);
  for (let at = 0; at < data.length; at += 4) data[at] = data[at + 3] = value;
  return { data, shape };
}

function documentedHandler(device: string): Handler {
  const page = readFileSync(new URL('../../docs/rings.md', import.meta.url), 'utf8');
  const source = /export (async function sendFactor.*?)```/s.exec(page)?.[1];
  const bind = compileFunction(`return ${source}`, ['cholesky', 'once']);
  const onDevice = (a: HostArray, options: object) => cholesky(a, { ...options, device });
  return bind(onDevice, once) as Handler;
}

describeDevices('the documented HTTP handler', (device) => {
  /** A request for /v is answered with the factor of diagonals(v), once `ready(v)` has settled. */
  async function serve(slots: number, ready?: (value: number) => unknown) {
    const ring = await createRing({ shape, slots });
    const sendFactor = documentedHandler(device);
    const handled: Promise<void>[] = [];
    const server = createServer((request, response) => {
      const value = Number(request.url?.slice(1));
      const handle = (): Promise<void> => sendFactor(diagonals(value), ring, response);
      handled.push(Promise.resolve(ready?.(value)).then(handle));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => {
      server.close().closeAllConnections();
      ring.dispose();
    });
    const { port } = server.address() as AddressInfo;
    const request = (value: number) =>
      get({ host: '127.0.0.1', port, path: `/${value}`, agent: false });
    const respond = async (value: number): Promise<IncomingMessage> =>
      ((await once(request(value), 'response')) as [IncomingMessage])[0];
    /** Sends them all on one connection, which the last asks the server to close. */
    const pipeline = (values: number[]) => {
      const socket = connect(port, '127.0.0.1');
      for (const [at, value] of values.entries()) {
        const connection = at === values.length - 1 ? 'close' : 'keep-alive';
        socket.write(`GET /${value} HTTP/1.1\r\nHost: test\r\nConnection: ${connection}\r\n\r\n`);
      }
      return socket;
    };
    return { ring, handled, request, respond, pipeline };
  }

  async function expectFactor(response: IncomingMessage, value: number): Promise<void> {
    const { data } = await cholesky(diagonals(value), { device });
    expect((await buffer(response)).equals(Buffer.from(data.buffer))).toBe(true);
  }

  it('gives each of more clients than slots its own result', async () => {
    const { ring, respond } = await serve(2);
    await Promise.all([2, 3, 4, 5, 6].map(async (v) => expectFactor(await respond(v), v)));
    await vi.waitFor(() => expect(ring.available).toBe(2), PATIENCE);
  });

  it('loses no slot to clients that leave or send bad input', async () => {
    const { ring, handled, request, respond } = await serve(1);
    const reader = await respond(2);
    const waiter = request(3).on('error', () => {});
    await vi.waitFor(() => expect(handled).toHaveLength(2), PATIENCE);
    waiter.destroy();
    await handled[1];
    reader.destroy();
    expect((await respond(-1)).resume().statusCode).toBe(422);
    await expectFactor(await respond(4), 4);
    await vi.waitFor(() => expect(ring.available).toBe(1), PATIENCE);
  });

  it.each([1, 2, 8])(
    'gets %i slots back from a client that pipelines and leaves',
    async (slots) => {
      const { ring, handled, respond, pipeline } = await serve(slots);
      const socket = pipeline([2, 3, 4, 5, 6, 7, 8, 9]);
      await once(socket, 'readable');
      expect(handled).toHaveLength(8);
      socket.destroy();
      await vi.waitFor(() => expect(ring.available).toBe(slots), PATIENCE);
      await Promise.all(handled);
      await expectFactor(await respond(4), 4);
      await vi.waitFor(() => expect(ring.available).toBe(slots), PATIENCE);
    },
  );

  it('answers pipelined requests in order, also when the first is ready last', async () => {
    const values = [2, 3, 4];
    const { ring, pipeline } = await serve(1, (value) => value === 2 && setTimeout(50));
    let rest = await buffer(pipeline(values));
    for (const value of values) {
      const { data } = await cholesky(diagonals(value), { device });
      const start = rest.indexOf('\r\n\r\n') + 4;
      expect(rest.subarray(start, start + data.byteLength).equals(bytesOf(data))).toBe(true);
      rest = rest.subarray(start + data.byteLength);
    }
    await vi.waitFor(() => expect(ring.available).toBe(1), PATIENCE);
  });
});
