// vitest-pool-workers 0.15 wraps a class's prototype in one more Proxy for each object that it makes,
// so that every call gets slower with the number of nodes so far. One wrapper does the same job.
globalThis.plainProxy ??= Proxy;
const wrappers = new WeakSet();

globalThis.Proxy = new globalThis.plainProxy(globalThis.plainProxy, {
  construct(plain, [target, handler]) {
    if (!`${handler.get}`.includes("getUnknownPrototypeKey")) return new plain(target, handler);
    if (wrappers.has(target)) return target;
    const wrapper = new plain(target, handler);
    wrappers.add(wrapper);
    return wrapper;
  },
});

// It also imports the Worker again for each call to an object, which takes two trips to Node.
const runner = globalThis.__vitest_mocker__.moduleRunner;
const load = runner.import.bind(runner);
let worker;
runner.import = (path) => {
  if (!path.endsWith("/support/worker.ts")) return load(path);
  worker ??= load(path);
  return worker;
};
