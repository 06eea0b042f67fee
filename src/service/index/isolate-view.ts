import { FleetView } from "../../placement/view";

/** Shared by the Worker and by the objects that run in its isolate. */
export const FLEET_VIEW = new FleetView(() => Date.now());
