import { createApp } from "./api/app";

export { NodeLedger } from "./objects/ledger/node-ledger";

export default createApp();
