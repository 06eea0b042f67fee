// The Worker under test, with the inner parts that tests break or call. vitest.config.js bundles this
// file, so a part that is imported from src/ instead is a copy that the Worker does not use.

export { TIMINGS } from "../../src/core/timings";
export * from "../../src/index";
export { default } from "../../src/index";
export { Directory } from "../../src/placement/directory";
export { TokenTable } from "../../src/service/directory/token-table";
export { IndexShard } from "../../src/service/index/index-shard";
export { LedgerReads } from "../../src/service/ledger/reads";
export { LedgerWrites } from "../../src/service/ledger/writes";
export { tokensOf, writesOf } from "../../src/service/rpc/stubs";
export { Workloads } from "../../src/workloads/workloads";
