// @terraforge/core, under the protocol that protocol.py describes.
// Arguments: the job, the folder that holds node_modules, and the size of a stack.

import { readFileSync, writeFileSync, writeSync } from "node:fs";
import { Session } from "node:inspector/promises";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";

const [path, home, stackSize] = process.argv.slice(2);
const core = await import(pathToFileURL(join(home, "node_modules/@terraforge/core/dist/index.mjs")));
const job = JSON.parse(readFileSync(path, "utf8"));
const Node = core.createCustomResourceClass("bench", "node");

function declare(parents, renamed) {
  const app = new core.App("bench");
  const nodes = [];
  const perStack = Number(stackSize);
  let stack;
  parents.forEach((mine, index) => {
    if (index % perStack === 0) stack = new core.Stack(app, `s${index}`);
    const name = index === renamed ? "renamed" : `node-${index}`;
    nodes.push(new Node(stack, `n${index}`, { index, name, deps: mine.map((parent) => nodes[parent].id) }));
  });
  return app;
}

function memory(field) {
  if (process.platform !== "linux") return NaN; // Which JSON writes as null.
  return 1024 * readFileSync("/proc/self/status", "utf8").match(`${field}:\\s*(\\d+)`)[1];
}

async function profiled(phase, work) {
  const session = new Session();
  session.connect();
  await session.post("Profiler.enable");
  await session.post("Profiler.start");
  await work();
  const { profile } = await session.post("Profiler.stop");
  writeFileSync(`${job.profile}-${phase.replace(" ", "-")}.cpuprofile`, JSON.stringify(profile));
  session.disconnect();
}

async function round(name) {
  const { parents, latencies, renamed } = job[name];
  const measured = name === "measured";
  let app, calls, order;

  async function call(operation, state) {
    order.push(state.index);
    // With no latency this is a microtask, the cheapest way to suspend that JavaScript has.
    await (latencies[state.index] ? sleep(1000 * latencies[state.index]) : null);
    calls[operation] = (calls[operation] ?? 0) + 1;
    return { ...state, id: `id-${state.index}` };
  }

  const node = {
    createResource: ({ state }) => call("create", state),
    updateResource: ({ proposedState }) => call("update", proposedState),
    deleteResource: ({ state }) => call("delete", state),
  };
  const dir = join(dirname(path), name);
  const backend =
    job.backend === "file"
      ? { state: new core.FileStateBackend({ dir }), lock: new core.FileLockBackend({ dir }) }
      : { state: new core.MemoryStateBackend(), lock: new core.MemoryLockBackend() };
  const workspace = new core.WorkSpace({
    backend,
    providers: [core.createCustomProvider("bench", { node })],
    // Where calls take no time, a limit changes nothing but the cost of its queue, which terraforge is spared.
    concurrency: job.measured.latencies.some(Boolean) ? job.concurrency : Infinity,
  });
  const works = { declare: () => (app = declare(parents)), destroy: () => workspace.delete(app) };
  const resident = memory("VmRSS");

  for (const phase of job.phases) {
    [calls, order] = [{}, []];
    // A deploy overwrites an app's references with their values, so an app used twice would have no edges left.
    if (phase.endsWith("change")) app = declare(parents, phase === "one change" ? renamed : undefined);
    const work = works[phase] ?? (() => workspace.deploy(app));
    if (!measured) {
      await work();
      continue;
    }
    writeSync(1, "start\n");
    const start = performance.now();
    await (job.profile ? profiled(phase, work) : work());
    const seconds = (performance.now() - start) / 1000;
    writeSync(1, "stop\n");
    const figures = { seconds, memory: memory("VmHWM") - resident };
    const state = Object.values((await backend.state.get(app.urn))?.stacks ?? {})
      .flatMap((stack) => Object.values(stack.nodes))
      .map(({ output }) => [output.index, output.name, output.deps, output.id]);
    writeFileSync(join(dirname(path), `${phase}.json`), JSON.stringify({ ...figures, calls, order, state }));
  }
}

await round("warm-up");
await round("measured");
