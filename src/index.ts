import { createApp } from "./api/app";

export { PodDirectory } from "./objects/directory/pod-directory";
export { FleetIndex } from "./objects/fleet/fleet-index";
export { NodeLedger } from "./objects/ledger/node-ledger";

export default createApp();
