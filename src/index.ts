// The dashboard is part of the Worker's bundle, so it is the same wherever that runs.
import script from "../dist/page/app.js.txt";
import page from "../dist/page/index.html.txt";
import style from "../dist/page/style.css.txt";
import { createApp } from "./api/app";

export { PodDirectory } from "./objects/directory/pod-directory";
export { FleetIndex } from "./objects/fleet/fleet-index";
export { NodeLedger } from "./objects/ledger/node-ledger";

export default createApp({ dashboard: { page, script, style } });
