// Deploys an app with terraforge itself, which leaves its state in the folder given.
// Usage: node terraforge.mjs PACKAGES FOLDER PLUGINS. PLUGINS holds each plugin as hashicorp-TYPE-0.0.0.
import { copyFile, mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const [packages, folder, location] = process.argv.slice(2);
const load = (name) => import(pathToFileURL(join(packages, "node_modules/@terraforge", name, "dist/index.mjs")));
const core = await load("core");
const { createTerraformProxy } = await load("terraform");

const plugin = (type) => createTerraformProxy({ namespace: type, provider: { org: "hashicorp", type, version: "0.0.0" } });
const [local, tls, none] = ["local", "tls", "null"].map(plugin);

const Disk = core.createCustomResourceClass("cloud", "disk");
const Server = core.createCustomResourceClass("cloud", "server");
const create = async ({ state }) => {
  if (state.displayName === "data") await copyFile(join(folder, "urn:app:{shop}.json"), join(folder, "midway.json"));
  await mkdir(join(folder, "objects"), { recursive: true });
  await writeFile(join(folder, "objects", state.displayName), "");
  return { ...state, id: `id-of-${state.displayName}` };
};
const cloud = core.createCustomProvider("cloud", { disk: { createResource: create }, server: { createResource: create } });

async function deploy(app, ...providers) {
  const backend = {
    state: new core.FileStateBackend({ dir: folder }),
    lock: new core.MemoryLockBackend(),
  };
  await new core.WorkSpace({ providers, backend }).deploy(app);
}

const shop = new core.App("shop");
const storage = new core.Stack(shop, "storage");
const disk = new Disk(storage, "data", { displayName: "data", sizeGb: 1.5 }, { retainOnDelete: true });
const site = new core.Group(new core.Stack(shop, "web"), "service", "site");
const web = new Server(site, "web", { displayName: "web", diskId: disk.id, env: { DB_PASSWORD: "hunter2-pass" } });
new Server(site, "odd}:{name", { displayName: "odd" }, { dependsOn: [web] });
await deploy(shop, cloud);

const keys = new core.App("keys");
const main = new core.Stack(keys, "main");
const key = new tls.private.Key(main, "ca", { algorithm: "ECDSA", ecdsaCurve: "P256", rsaBits: 2048 });
const found = tls.public.getKey(main, "ca", { privateKeyPem: key.privateKeyPem });
const request = new tls.cert.Request(main, "ca", { privateKeyPem: key.privateKeyPem, subject: [{ commonName: "ca.test" }] });
new local.File(main, "public", {
  filename: join(folder, "ca.pub"),
  content: found.publicKeyOpenssh,
  filePermission: "0644",
  directoryPermission: "0755",
});
new none.Resource(main, "marker", { triggers: { keptAsItIs: request.id } }, { provider: "spare" });
await deploy(keys, local({}, { location }), tls({}, { location }), none({}, { location, id: "spare" }));
