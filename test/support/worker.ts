// The Worker under test, with the inner parts that tests break or call. vitest.config.js bundles this
// file, so a part that is imported from src/ instead is a copy that the Worker does not use.

export { TIMINGS } from "../../src/core/timings";
export * from "../../src/index";
export { default } from "../../src/index";
export { TokenTable } from "../../src/objects/directory/token-table";
export { tokensOf, writesOf } from "../../src/objects/env";
export { IndexShard } from "../../src/objects/fleet/index-shard";
export { LedgerReads } from "../../src/objects/ledger/reads";
export { LedgerWrites } from "../../src/objects/ledger/writes";
export { Directory } from "../../src/scheduling/directory";
