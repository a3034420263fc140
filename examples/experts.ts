// One mixture-of-experts layer of Gemma 4. It is captured once, and then replayed for each token:
// the router, and the experts that it chooses, run without a word to the host.
//
// Usage: node build/js/examples/experts.js [--device cpu] [model.gguf [block]]
import type { Device, Routing, Tensor, Weights } from 'batchlin';
import { openGguf } from 'batchlin/io';

import { generatedModel, type Model } from './support/generated-model.js';
import { printTable, runExample } from './support/program.js';

const TOKENS = 8;

interface Layer {
  d: number;
  /** Queues the layer on tokens [..., d]. */
  run: (x: Tensor) => Routing & { y: Tensor };
}

/** Uploads the layer of one block, by llama.cpp's names. */
async function loadLayer(device: Device, model: Model, block: string): Promise<Layer> {
  const nameOf = (part: string): string => `blk.${block}.${part}`;
  const setting = (key: string): number => {
    if (key in model.metadata) return Number(model.metadata[key]);
    throw new Error(`The file does not give ${key}. Is it a Gemma 4 with experts?`);
  };
  const weights = async (part: string): Promise<Weights> =>
    device.uploadWeights(await model.read(nameOf(`ffn_${part}_exps.weight`)));
  const tensor = async (part: string): Promise<Tensor> => {
    const array = await model.read(nameOf(part));
    if ('bytes' in array) throw new Error(`${nameOf(part)} is ${array.type}, not floats.`);
    return device.upload(array);
  };
  const topK = setting('gemma4.expert_used_count');
  const eps = setting('gemma4.attention.layer_norm_rms_epsilon');
  const router = await tensor('ffn_gate_inp.weight');
  const routing = { topK, eps, scale: await tensor('ffn_gate_inp.scale') };
  const norm = { eps, scale: await tensor('pre_ffw_norm_2.weight') };
  const experts = {
    ...(model.tensors.some(({ name }) => name === nameOf('ffn_gate_up_exps.weight'))
      ? { gateUp: await weights('gate_up') }
      : { gate: await weights('gate'), up: await weights('up') }),
    down: await weights('down'),
    expertScale: await tensor('ffn_down_exps.scale'),
    activation: 'gelu' as const,
  };
  const [count, d] = router.shape;
  console.log(`Layer   d ${d}, ${count} experts, top ${topK}`);

  const run: Layer['run'] = (x) => {
    // The router and the experts each normalise x in their own way.
    const chosen = x.moeRoute(router, routing);
    return { ...chosen, y: x.rmsNorm(norm).moeFeedForward(chosen, experts) };
  };
  return { d, run };
}

async function main(device: Device, path?: string, block = '0'): Promise<void> {
  const model = path ? await openGguf(path) : await generatedModel();
  const { d, run } = await loadLayer(device, model, block).finally(() => model.close());

  const x = device.zeros([1, d]);
  const graph = device.capture(() => run(x));
  const { ids, weights, y } = graph.outputs;

  const rows: number[][] = [];
  let fastest = Infinity;
  for (let token = 0; token < TOKENS; token++) {
    // A stand-in for the hidden state that attention would give.
    await x.write(Float32Array.from({ length: d }, (_, i) => Math.sin((token + 1) * i * i)));
    const started = performance.now();
    await graph.replay();
    fastest = Math.min(fastest, performance.now() - started);

    const [chosen, shares, output] = await Promise.all([ids.read(), weights.read(), y.read()]);
    rows.push([token, chosen.data[0], shares.data[0], Math.hypot(...output.data), output.data[0]]);
  }
  graph.dispose();

  console.log(`Time    ${fastest.toFixed(3)} ms by the clock for the fastest replay`);
  printTable({ Token: 0, 'First expert': 0, 'Its weight': 4, '‖y‖': 2, 'y[0]': 2 }, rows);
}

await runExample(main);
